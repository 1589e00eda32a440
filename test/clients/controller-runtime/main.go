// Ordinary controller-runtime programs. Each finds its cluster through KUBECONFIG.
package main

import (
	"fmt"
	"os"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// Several of these programs run at once, so none may take the metrics port.
var noMetrics = metricsserver.Options{BindAddress: "0"}

func main() {
	ctrl.SetLogger(zap.New())
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 1 && args[0] == "controller":
		return runController()
	case len(args) == 4 && args[0] == "initializer":
		return runInitializer(args[1], args[2], args[3])
	case len(args) == 1 && args[0] == "mapper":
		return runMapper()
	case len(args) == 3 && args[0] == "notary":
		return runNotary(args[1], args[2])
	}
	return fmt.Errorf("usage: %s controller | initializer NAME EXPORT_PATH EXPORT_NAME | mapper | notary PORT CERT_DIR", os.Args[0])
}
