use workload_kube::SessionClient;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [namespace, address, certificates] = args.as_slice() else {
        return Err("usage: consumer NAMESPACE WEBHOOK_ADDRESS CERTIFICATE_FOLDER".into());
    };
    let operator = consumer::operator(namespace).serve_webhooks(address.parse()?, certificates);

    let client = kube::Client::try_default().await?;
    let sessions = SessionClient::new(client.clone());
    consumer::start_cache(&sessions, namespace).await?;

    let interrupted = async { drop(tokio::signal::ctrl_c().await) };
    Ok(operator.run(client, interrupted).await?)
}
