//! Loads and prepares a manifest of the usual size, and one ten times that.

use std::fmt::Write;
use std::hint::black_box;

use anyhow::Result;
use workload_benches::timing::{measure, quick_criterion};
use workload_core::manifest;
use workload_core::session::{GenericRuntime, Inject, Session, Sidecar};

/// A training job with this many replica specs.
fn training_job(roles: usize) -> Result<String> {
    let mut text = "apiVersion: kubeflow.org/v1\nkind: PyTorchJob\nmetadata:\n  name: \"{{ .WorkloadName }}\"\n\
                    spec:\n  pytorchReplicaSpecs:\n"
        .to_owned();
    for role in 0..roles {
        write!(
            text,
            "    Role{role}:
      replicas: 4
      restartPolicy: OnFailure
      template:
        metadata:
          labels: {{team: research, tier: training}}
        spec:
          volumes:
            - name: settings
              configMap: {{name: settings, defaultMode: 0644}}
          containers:
            - name: pytorch
              image: example.test/torch:2
              command: [torchrun, --nproc-per-node, '8', train.py]
              resources:
                limits: {{cpu: 32, memory: 256Gi, nvidia.com/gpu: 8}}
              volumeMounts:
                - {{name: settings, mountPath: /etc/settings}}
              env:
"
        )?;
        for variable in 0..10 {
            writeln!(
                text,
                "                - {{name: SETTING_{variable}, value: '{variable}'}}"
            )?;
        }
    }
    Ok(text)
}

fn main() -> Result<()> {
    let mut criterion = quick_criterion();
    let session = Session::new("demo")
        .discoverable()
        .sidecar(Sidecar::new("example.test/side:v1.2.3"));
    let mut report = Vec::new();
    for roles in [2, 20] {
        let text = training_job(roles)?;
        let runtime = GenericRuntime::from_text(session.clone(), &text)
            .inject(Inject::new("spec.pytorchReplicaSpecs.*.template".parse()?));
        runtime.prepare("default")?;
        let parse = measure(&mut criterion, &format!("parse/{roles}"), || {
            manifest::parse("job", black_box(&text))
        });
        let prepare = measure(&mut criterion, &format!("prepare/{roles}"), || {
            runtime.prepare("default")
        });
        report.extend(parse.zip(prepare).map(|times| (text.len(), times)));
    }
    println!("| Bytes | Parse | Render, parse and prepare |");
    for (bytes, (parse, prepare)) in &report {
        println!(
            "| {bytes} | {:.0} µs | {:.0} µs |",
            parse * 1e6,
            prepare * 1e6
        );
    }
    if let [(_, usual), (_, large)] = report[..] {
        let (parse, prepare) = (large.0 / usual.0, large.1 / usual.1);
        println!("Ten times the templates take {parse:.1}x to parse and {prepare:.1}x to prepare.");
    }
    Ok(())
}
