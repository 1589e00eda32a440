//! Keeps each Widget's colour in a ConfigMap that the Widget owns, and reports it in the Widget's status.

use std::{env, sync::Arc, time::Duration};

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, Error, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
    runtime::{Controller, controller::Action, watcher},
};
use serde_json::json;

fn widgets() -> ApiResource {
    let kind = GroupVersionKind::gvk("example.wildgate.dev", "v1", "Widget");
    ApiResource::from_gvk(&kind)
}

async fn paint(widget: Arc<DynamicObject>, client: Arc<Client>) -> Result<Action, Error> {
    let client = Client::clone(&client);
    let name = widget.name_any();
    let namespace = widget.namespace().expect("Widgets are namespaced");
    let paint = json!({ "colour": widget.data["spec"]["colour"] });

    let owner = widget.controller_owner_ref(&widgets());
    let coat = Patch::Apply(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": { "name": name, "namespace": namespace, "ownerReferences": [owner] },
        "data": paint,
    }));
    Api::<ConfigMap>::namespaced(client.clone(), &namespace)
        .patch(&name, &PatchParams::apply("painter").force(), &coat)
        .await?;

    let status = Patch::Merge(json!({ "status": paint }));
    Api::<DynamicObject>::namespaced_with(client, &namespace, &widgets())
        .patch_status(&name, &PatchParams::default(), &status)
        .await?;
    Ok(Action::await_change())
}

fn retry(_: Arc<DynamicObject>, _: &Error, _: Arc<Client>) -> Action {
    Action::requeue(Duration::from_secs(1))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let client = Client::try_default().await?;
    let mut config = watcher::Config::default();
    if env::args().any(|argument| argument == "--streaming-lists") {
        config = config.streaming_lists();
    }
    let all_widgets = Api::all_with(client.clone(), &widgets());
    Controller::new_with(all_widgets, config.clone(), widgets())
        .owns(Api::<ConfigMap>::all(client.clone()), config)
        .run(paint, retry, Arc::new(client))
        .for_each(async |outcome| match outcome {
            Ok((widget, _)) => println!("reconciled {widget}"),
            Err(error) => println!("failed: {error:?}"),
        })
        .await;
    Ok(())
}
