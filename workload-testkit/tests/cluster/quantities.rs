//! Our quantities against those of the API server.

use fastrand::Rng;
use serde_json::{Value, json};
use workload_core::resources::Quantity;

use crate::{pod, shared};

const SUFFIXES: [&str; 25] = [
    "", "", "", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei",
    "e0", "e3", "E6", "e-3", "e+4", "e-11", "e03",
];

/// Rich in zeros and in multiples of 1000 and 1024, which decide the printed form.
fn any_quantity(rng: &mut Rng) -> String {
    let mut digits = |most| -> String {
        let count = rng.usize(1..=most);
        (0..count)
            .map(|_| rng.choice(*b"000012456789").map(char::from).unwrap())
            .collect()
    };
    let (short, long, fraction) = (digits(3), digits(20), digits(12));
    let number = match rng.u8(..7) {
        0 => long,
        1 => format!("{short}.{fraction}"),
        2 => format!(".{fraction}"),
        3 => format!("{}.{short}", rng.u8(..)),
        4 => (rng.u64(..64) << rng.u8(..34)).to_string(),
        5 => format!("{short}000"),
        _ => short,
    };
    let sign = rng.choice(["", "", "", "+"]).unwrap();
    format!("{sign}{number}{}", rng.choice(SUFFIXES).unwrap())
}

fn inputs() -> Vec<(Value, Quantity)> {
    let mut rng = Rng::with_seed(1);
    let texts = (0..1000).map(|_| json!(any_quantity(&mut rng)));
    let numbers = [
        json!(2000),
        json!(0.1),
        json!(1.234),
        json!(1e-7),
        json!(u64::MAX),
    ];
    // From here on Go prints a decimal amount without its suffix.
    let limit: Quantity = "1e21".parse().unwrap();
    let inputs: Vec<_> = (texts.chain(numbers))
        .filter_map(|input| match Quantity::from_json(&input) {
            Ok(quantity) => (quantity < limit).then_some((input, quantity)),
            Err(error) => {
                assert!(error.to_string().contains("too large"), "{error}");
                None
            }
        })
        .collect();
    assert!(inputs.len() > 800);
    inputs
}

#[tokio::test]
async fn quantities_are_printed_and_rounded_as_the_api_server_does() {
    let (_, namespace) = shared().await;
    let inputs = inputs();
    // A volume's size limit is stored as it is parsed, while requests are rounded up.
    let mut manifest = pod("quantities");
    let (volumes, containers): (Vec<_>, Vec<_>) = (inputs.iter().enumerate())
        .map(|(n, (input, _))| {
            let (name, resources) = (format!("q{n}"), json!({"requests": {"cpu": input}}));
            let volume = json!({"name": name, "emptyDir": {"sizeLimit": input}});
            (
                volume,
                json!({"name": name, "image": "app:1", "resources": resources}),
            )
        })
        .unzip();
    manifest["spec"]["volumes"] = volumes.into();
    manifest["spec"]["containers"] = containers.into();
    let spec = &namespace.dry_run(&manifest).await.unwrap()["spec"];
    for (n, (input, ours)) in inputs.into_iter().enumerate() {
        assert_eq!(
            json!(ours),
            spec["volumes"][n]["emptyDir"]["sizeLimit"],
            "{input}"
        );
        let request = &spec["containers"][n]["resources"]["requests"]["cpu"];
        assert_eq!(
            json!(ours.round_up_to_millis()),
            *request,
            "{input} rounded"
        );
    }
}
