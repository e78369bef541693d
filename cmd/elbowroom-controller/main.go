// Command elbowroom-controller finds stuck and badly placed pods in a cluster, and repairs them.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"

	_ "k8s.io/client-go/plugin/pkg/client/auth"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kubeconfig "sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/elbowroom/elbowroom/controllers"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/report"
	"github.com/elbowroom/elbowroom/internal/slack"
	"github.com/elbowroom/elbowroom/internal/version"
)

// slackURL names an environment variable. A flag would show the secret to whoever can read the pod.
const slackURL = "ELBOWROOM_SLACK_URL"

// memoryLimit names the variable in which the chart passes the container's limit, in bytes.
const memoryLimit = "ELBOWROOM_MEMORY_LIMIT"

// garbagePercent trades some CPU for memory: most of the heap is the caches, which the default would let garbage double.
const garbagePercent = 50

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(garbagePercent)
	}
	// The collector works harder before the kernel would end the process. GOMEMLIMIT overrides this.
	if limit, err := strconv.ParseInt(os.Getenv(memoryLimit), 10, 64); err == nil && limit > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit / 10 * 9)
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "elbowroom-controller:", report.Plain(err.Error()))
		os.Exit(1)
	}
}

func run() error {
	var options controllers.Options
	var logging zap.Options
	configFile := flag.String("config", "", "The configuration file, YAML or JSON. Without one the defaults apply.")
	showVersion := flag.Bool("version", false, "Print the version and exit.")
	release := flag.String("uninstall", "", "Delete the controller's Deployment of this name in --namespace, remove its webhook, undo open repairs, and exit.")
	flag.BoolVar(&options.Local, "local", false, "Run outside the cluster: install the CRD, priority classes and webhook, and serve on free loopback ports.")
	flag.StringVar(&options.Namespace, "namespace", "elbowroom-system", "The namespace of the lease and of placeholder pods.")
	flag.StringVar(&options.GroupsConfigMap, "groups-configmap", "", "List the node groups that Elbowroom owns in this ConfigMap, which must exist in --namespace. --uninstall reads it.")
	flag.BoolVar(&options.LeaderElect, "leader-elect", false, "Act only while holding the lease. Needed with more than one replica.")
	flag.StringVar(&options.MetricsAddress, "metrics-bind-address", ":8080", "Where to serve metrics, over HTTPS and to those who may get /metrics, without --local.")
	flag.StringVar(&options.HealthAddress, "health-probe-bind-address", ":8081", "Where to serve /healthz and /readyz, without --local.")
	flag.StringVar(&options.Webhook.Address, "webhook-bind-address", ":9443", "Where to serve the webhook, without --local.")
	flag.StringVar(&options.Webhook.CertSecret, "webhook-cert-secret", "", "Issue and rotate the webhook's certificate, and keep it in this Secret, which must exist in --namespace.")
	flag.StringVar(&options.Webhook.Name, "webhook-name", "elbowroom", "The webhook's Service and MutatingWebhookConfiguration.")
	flag.StringVar(&options.Webhook.CertDir, "webhook-cert-dir", "", "The folder with the webhook's tls.crt and tls.key, in place of --webhook-cert-secret.")
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	if *showVersion {
		_, err := fmt.Println("elbowroom-controller", version.String())
		return err
	}
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}
	logger := zap.New(zap.UseFlagOptions(&logging))
	log.SetLogger(logger)
	klog.SetLogger(logger)

	var err error
	if options.Configuration, err = config.Load(*configFile); err != nil {
		return err
	}
	cluster, err := kubeconfig.GetConfig()
	if err != nil {
		return fmt.Errorf("finding the cluster: %w", err)
	}
	cluster.UserAgent = "elbowroom/" + version.String()
	ctx := signals.SetupSignalHandler()
	if *release != "" {
		return uninstall(ctx, cluster, client.ObjectKey{Namespace: options.Namespace, Name: *release}, options.GroupsConfigMap)
	}
	if options.Cloud, err = cloudFor(ctx, options.Configuration.Capacity); err != nil {
		return fmt.Errorf("setting up the cloud: %w", err)
	}
	if url := os.Getenv(slackURL); url != "" {
		if options.Slack, err = slack.New(url); err != nil {
			return fmt.Errorf("%s: %w", slackURL, err)
		}
	}
	return controllers.Run(ctx, cluster, options)
}
