package main

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// deedSpec is the part of a Deed that the webhooks decide on.
type deedSpec struct {
	Spec struct {
		Requester authenticationv1.UserInfo `json:"requester"`
		Approved  bool                      `json:"approved"`
	} `json:"spec"`
}

// recordRequester copies the creator's identity into a new Deed.
func recordRequester(_ context.Context, request admission.Request) admission.Response {
	deed := &unstructured.Unstructured{}
	if err := deed.UnmarshalJSON(request.Object.Raw); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	deed.Object["spec"].(map[string]any)["requester"] = request.UserInfo
	changed, err := json.Marshal(deed.Object)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(request.Object.Raw, changed)
}

// validate demands a seal that exists and the true requester, and lets only approvers approve.
func (n *notary) validate(ctx context.Context, request admission.Request) admission.Response {
	deed, fields := &unstructured.Unstructured{}, deedSpec{}
	for _, target := range []any{deed, &fields} {
		if err := json.Unmarshal(request.Object.Raw, target); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
	}
	if request.Operation == admissionv1.Create && !reflect.DeepEqual(fields.Spec.Requester, request.UserInfo) {
		return admission.Denied("the requester must be the creator")
	}
	if _, _, err := n.sealOf(ctx, deed); err != nil {
		return admission.Denied("there is no such seal for " + deed.GetNamespace() + "/" + deed.GetName())
	}
	if !fields.Spec.Approved {
		return admission.Allowed("")
	}
	allowed, err := n.mayApprove(ctx, request.UserInfo)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.ValidationResponse(allowed, request.UserInfo.Username+" may not approve")
}

// mayApprove asks with no namespace, so only the user tells whose RBAC is meant.
func (n *notary) mayApprove(ctx context.Context, user authenticationv1.UserInfo) (bool, error) {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               user.Username,
		Groups:             user.Groups,
		Extra:              map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{Group: notaryGroup, Resource: "signers", Verb: "approve"},
	}}
	for key, values := range user.Extra {
		review.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	err := n.Create(ctx, review)
	return review.Status.Allowed, err
}
