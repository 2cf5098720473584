use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::{Message, QueueAttributeName};
use serde_json::json;
use tidemark_aws::SqsDoorbell;
use tidemark_ports::{Clock, Doorbell, SystemClock};

use crate::{name, sdk};

async fn create_queue(client: &Client) -> String {
    let request = client.create_queue().queue_name(format!("{}.fifo", name()));
    let request = request.attributes(QueueAttributeName::FifoQueue, "true");
    request.send().await.unwrap().queue_url.unwrap()
}

async fn receive(client: &Client, queue_url: &str) -> Vec<Message> {
    let request = client.receive_message().queue_url(queue_url).max_number_of_messages(10);
    let request = request.visibility_timeout(600).wait_time_seconds(10);
    request.send().await.unwrap().messages.unwrap_or_default()
}

#[tokio::test]
#[ignore = "needs the local AWS stack"]
async fn rings_within_a_second_are_one_message() {
    let sdk = sdk().await;
    let client = Client::new(&sdk);
    let queue_url = create_queue(&client).await;
    let doorbell = SqsDoorbell::new(&sdk, queue_url.clone());
    let first_second = SystemClock.now().as_second();
    for _ in 0..10 {
        doorbell.ring().await.unwrap();
    }
    let seconds = SystemClock.now().as_second() - first_second + 1;
    assert!((1..=seconds).contains(&(receive(&client, &queue_url).await.len() as i64)));
}

#[tokio::test]
#[ignore = "needs the local AWS stack"]
async fn a_ring_given_back_comes_again_before_its_visibility_timeout() {
    let sdk = sdk().await;
    let client = Client::new(&sdk);
    let queue_url = create_queue(&client).await;
    let doorbell = SqsDoorbell::new(&sdk, queue_url.clone());
    doorbell.ring().await.unwrap();
    let ring = receive(&client, &queue_url).await.remove(0);
    doorbell.give_back(&json!({"Records": [{"receiptHandle": ring.receipt_handle}]})).await;
    assert_eq!(receive(&client, &queue_url).await.len(), 1);
}
