import io.fabric8.kubernetes.api.model.ConfigMap;
import io.fabric8.kubernetes.api.model.ConfigMapBuilder;
import io.fabric8.kubernetes.api.model.Namespaced;
import io.fabric8.kubernetes.client.CustomResource;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import io.fabric8.kubernetes.client.informers.ResourceEventHandler;
import io.fabric8.kubernetes.model.annotation.Group;
import io.fabric8.kubernetes.model.annotation.Version;

/** Keeps each Widget's colour in a ConfigMap that the Widget owns, and reports it in the Widget's status. */
public record Painter(KubernetesClient client) implements ResourceEventHandler<Painter.Widget> {
  public record Paint(String colour) {}

  @Group("example.wildgate.dev")
  @Version("v1")
  public static class Widget extends CustomResource<Paint, Paint> implements Namespaced {}

  public static void main(String[] args) {
    try (KubernetesClient client = new KubernetesClientBuilder().build()) {
      var informer = client.resources(Widget.class).inAnyNamespace().inform(new Painter(client));
      informer.stopped().toCompletableFuture().join();
    }
  }

  @Override
  public void onAdd(Widget widget) {
    ConfigMap coat = coatOf(widget);
    coat.addOwnerReference(widget).setController(true);
    client.resource(coat).forceConflicts().serverSideApply();
    client.resource(widget).editStatus(current -> {
      current.setStatus(widget.getSpec());
      return current;
    });
  }

  @Override
  public void onUpdate(Widget before, Widget widget) {
    if (!widget.getSpec().equals(before.getSpec())) onAdd(widget);
  }

  @Override
  public void onDelete(Widget widget, boolean finalStateUnknown) {
    client.resource(coatOf(widget)).delete();
  }

  private static ConfigMap coatOf(Widget widget) {
    return new ConfigMapBuilder()
        .withNewMetadata()
        .withNamespace(widget.getMetadata().getNamespace())
        .withName(widget.getMetadata().getName())
        .endMetadata()
        .addToData("colour", widget.getSpec().colour())
        .build();
  }
}
