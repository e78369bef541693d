package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/version"
)

// fallbackServer is where client-go turns when nothing names a cluster.
const fallbackServer = "http://localhost:8080"

var errNoCluster = errors.New("no cluster is configured: set --kubeconfig, KUBECONFIG or a current context")

// cluster is the way to the cluster that kubectl's flags name. It reads no kubeconfig until it is used.
type cluster struct {
	flags    *genericclioptions.ConfigFlags
	warnings *warnings

	collect   func(context.Context, *rest.Config, collect.ClusterOptions) (*collect.Inventory, error)
	newClient func(*rest.Config, client.Options) (client.Client, error)
}

func newCluster(c *console) *cluster {
	return &cluster{
		flags: genericclioptions.NewConfigFlags(true), warnings: &warnings{console: c},
		collect: collect.FromCluster, newClient: client.New,
	}
}

func (c *cluster) config() (*rest.Config, error) {
	config, err := c.flags.ToRESTConfig()
	if clientcmd.IsEmptyConfig(err) || err == nil && config.Host == fallbackServer && !c.namesServer() {
		return nil, errNoCluster
	}
	if err != nil {
		return nil, err
	}
	config.UserAgent, config.WarningHandler = "elbowroom/"+version.String(), c.warnings
	return config, nil
}

// namesServer reports whether the user chose the server's address.
func (c *cluster) namesServer() bool {
	raw, err := c.flags.ToRawKubeConfigLoader().RawConfig()
	return *c.flags.APIServer != "" || *c.flags.Context != "" || *c.flags.ClusterName != "" || err == nil && raw.CurrentContext != ""
}

// namespace is that of -n, or else the context's.
func (c *cluster) namespace() (string, error) {
	namespace, _, err := c.flags.ToRawKubeConfigLoader().Namespace()
	if clientcmd.IsEmptyConfig(err) {
		return "", errNoCluster
	}
	return namespace, err
}

func (c *cluster) read(ctx context.Context, namespace string, progress *progress) (*collect.Inventory, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	inventory, err := c.collect(ctx, config, collect.ClusterOptions{Namespace: namespace, Progress: func(resource string, count int) {
		progress.set(fmt.Sprintf("Reading the cluster: %d %s", count, resource))
	}})
	if err != nil {
		return nil, fmt.Errorf("reading the cluster: %w", err)
	}
	return inventory, nil
}

// addRemediations completes client-go's scheme, in which Karpenter's types register themselves.
var addRemediations = sync.OnceValue(func() error { return v1alpha1.AddToScheme(scheme.Scheme) })

func (c *cluster) client() (client.Client, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	if err := addRemediations(); err != nil {
		return nil, err
	}
	return c.newClient(config, client.Options{Scheme: scheme.Scheme})
}

// quietClient is for dry runs, whose warnings are about objects that the user did not write.
func (c *cluster) quietClient() (client.Client, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	config.WarningHandler, config.QPS = rest.NoWarnings{}, 50
	return c.newClient(config, client.Options{Scheme: scheme.Scheme})
}

// kubectlFlags repeats the flags that choose the cluster, and none that could hold a secret.
func (c *cluster) kubectlFlags() []string {
	var flags []string
	add := func(name, value string) {
		if value != "" {
			flags = append(flags, name, value)
		}
	}
	add("--kubeconfig", *c.flags.KubeConfig)
	add("--context", *c.flags.Context)
	add("--cluster", *c.flags.ClusterName)
	add("--server", *c.flags.APIServer)
	return flags
}

// warnings prints each of the API server's warnings once.
type warnings struct {
	console *console
	seen    sync.Map
}

// HandleWarningHeader implements rest.WarningHandler.
func (w *warnings) HandleWarningHeader(_ int, _, text string) {
	if _, seen := w.seen.LoadOrStore(text, true); !seen && text != "" {
		w.console.notef("warning: %s", text)
	}
}
