package main

import (
	"bufio"
	"encoding/json"
	"net/http"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// answer is what the mapper made of one question, and the paths that it fetched to do so.
type answer struct {
	Resource string   `json:"resource,omitempty"`
	Error    string   `json:"error,omitempty"`
	Fetched  []string `json:"fetched"`
}

type roundTripper func(*http.Request) (*http.Response, error)

func (send roundTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	return send(request)
}

// runMapper asks one lazy REST mapper about each input line, "Kind.group" or "Kind.group version".
func runMapper() error {
	var current answer
	config := ctrl.GetConfigOrDie()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			current.Fetched = append(current.Fetched, request.URL.EscapedPath())
			return next.RoundTrip(request)
		})
	})
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	mapper, err := apiutil.NewDynamicRESTMapper(config, httpClient)
	if err != nil {
		return err
	}

	questions := bufio.NewScanner(os.Stdin)
	for questions.Scan() {
		current = answer{}
		kind, versions, _ := strings.Cut(questions.Text(), " ")
		if mapping, err := mapper.RESTMapping(schema.ParseGroupKind(kind), strings.Fields(versions)...); err != nil {
			current.Error = err.Error()
		} else {
			current.Resource = mapping.Resource.Version + "/" + mapping.Resource.Resource
		}
		if err := json.NewEncoder(os.Stdout).Encode(current); err != nil {
			return err
		}
	}
	return questions.Err()
}
