package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

var exampleV1 = schema.GroupVersion{Group: "example.wildgate.dev", Version: "v1"}

func init() {
	scheme.Scheme.AddKnownTypes(exampleV1, &Widget{}, &WidgetList{})
	metav1.AddToGroupVersion(scheme.Scheme, exampleV1)
}

type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Paint `json:"spec"`
	Status            Paint `json:"status"`
}

type Paint struct {
	Colour string `json:"colour,omitempty"`
}

type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Widget `json:"items"`
}

func (widget *Widget) DeepCopyObject() runtime.Object {
	clone := *widget
	widget.ObjectMeta.DeepCopyInto(&clone.ObjectMeta)
	return &clone
}

func (list *WidgetList) DeepCopyObject() runtime.Object {
	clone := WidgetList{TypeMeta: list.TypeMeta, ListMeta: *list.ListMeta.DeepCopy()}
	for _, widget := range list.Items {
		clone.Items = append(clone.Items, *widget.DeepCopyObject().(*Widget))
	}
	return &clone
}
