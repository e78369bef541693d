package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpenterapis "sigs.k8s.io/karpenter/pkg/apis"
	karpenterv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
)

// patience bounds each of the lab's own waits. It is long because several
// clusters may be starting at once on two cores.
const patience = 3 * time.Minute

// Options describe a cluster. The zero value is a plain one with no nodes.
type Options struct {
	// Karpenter adds Karpenter. It launches nothing until AddNodePool.
	Karpenter bool
	// AWS, in place of that, adds AWS's own Karpenter on moto. It is the folder that test/conformance/run has installed them in.
	// That Karpenter listens on every address, so it needs a network namespace that has only loopback.
	AWS string
	// NoBoot leaves the machines that it launches without a Node.
	NoBoot bool
	// SchedulerOnly leaves out kube-controller-manager and KWOK. Pods are bound
	// but never run, and go only when deleted with a grace period of zero.
	// Nodes are Ready from their creation, with no taints but those given.
	SchedulerOnly bool
	// Restartable allows RestartAPIServer. Pods are then watched straight from
	// etcd, whose history a PodLog can resume from.
	Restartable bool
	// Progress, if set, is told of builds and of the start.
	Progress io.Writer
	// PodStartDelay is how long a bound pod takes to run. Default: 1.5s.
	PodStartDelay time.Duration
	// PodStopDelay is how long a deleted pod takes to go. Default: 1s.
	PodStopDelay time.Duration
}

func (o Options) needs(program string) bool {
	switch program {
	case karpenter:
		return o.Karpenter
	case karpenterAWS:
		return o.AWS != ""
	case controllerManager, kwok:
		return !o.SchedulerOnly
	default:
		return true
	}
}

// Cluster is a running lab. Its methods are safe for concurrent use.
type Cluster struct {
	// Dir holds the cluster's logs, keys and data. Stop removes it.
	Dir string
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string
	// Config, Client and Clientset act as that administrator, with no cache.
	// Client knows the built-in types, CRDs, Karpenter's and Elbowroom's.
	Config    *rest.Config
	Client    client.Client
	Clientset kubernetes.Interface

	opts      Options
	bin       string
	dirLock   *os.File
	authority *authority
	server    string
	// EC2 is set with Options.AWS.
	EC2 *EC2

	// running ends when Stop begins.
	running  context.Context
	cancel   context.CancelFunc
	stopOnce sync.Once

	mu        sync.Mutex
	processes []*Process
	// routes gives the loopback address for the address of a Service.
	routes  map[string]string
	tunnels []net.Conn
}

// Start brings up a cluster, after building any program that it lacks. ctx
// bounds only the start: the cluster runs until Stop, or until this process ends.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	if opts.Karpenter && opts.SchedulerOnly {
		return nil, errors.New("a SchedulerOnly cluster cannot have Karpenter, whose nodes need KWOK")
	}
	if opts.PodStartDelay < 0 || opts.PodStopDelay < 0 {
		return nil, errors.New("PodStartDelay and PodStopDelay must not be negative")
	}
	opts.PodStartDelay = cmp.Or(opts.PodStartDelay, 1500*time.Millisecond)
	opts.PodStopDelay = cmp.Or(opts.PodStopDelay, time.Second)

	bin, err := programs(ctx, opts.Progress, opts)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	c := &Cluster{opts: opts, bin: bin}
	if c.Dir, c.dirLock, err = newWorkDir(); err != nil {
		return nil, err
	}
	c.running, c.cancel = context.WithCancel(context.Background())

	say(opts.Progress, "starting a cluster in %s", c.Dir)
	if err := c.start(ctx); err != nil {
		defer c.Stop()
		if ctx.Err() != nil {
			return nil, fmt.Errorf("starting the lab: %w", err)
		}
		return nil, fmt.Errorf("starting the lab: %w\n%s", err, c.Logs())
	}
	say(opts.Progress, "cluster is up after %.1fs", time.Since(began).Seconds())
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	// Karpenter's CRDs go in before the controller manager starts, because its
	// garbage collector looks for new kinds only every 30 seconds.
	steps := []struct {
		program string
		run     func(context.Context) error
	}{
		{apiServer, c.writeKeys},
		{etcd, c.startEtcd},
		{apiServer, c.startAPIServer},
		{karpenter, c.installKarpenterCRDs},
		{karpenterAWS, c.installAWSCRDs},
		{kwok, c.startKWOK},
		{controllerManager, c.startControllerManager},
		{scheduler, c.startScheduler},
		{karpenter, c.startKarpenter},
		{karpenterAWS, c.startAWS},
		{controllerManager, c.awaitControllerManager},
	}
	for _, step := range steps {
		if !c.opts.needs(step.program) {
			continue
		}
		if err := step.run(ctx); err != nil {
			return err
		}
	}
	return c.crashed()
}

// connect fills in the administrator's clients. It sends no request.
func (c *Cluster) connect() (err error) {
	if c.Kubeconfig, err = c.KubeconfigFor("admin", superusers); err != nil {
		return err
	}
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err != nil {
		return err
	}
	c.Config.QPS = -1
	// Without a handler, controller-runtime complains that it has no logger.
	c.Config.WarningHandlerWithContext = rest.NoWarnings{}
	if c.Clientset, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}

	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1alpha1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return err
	}
	karpenterVersion := schema.GroupVersion{Group: karpenterapis.Group, Version: "v1"}
	metav1.AddToGroupVersion(scheme, karpenterVersion)
	scheme.AddKnownTypes(karpenterVersion,
		&karpenterv1.NodePool{}, &karpenterv1.NodePoolList{}, &karpenterv1.NodeClaim{}, &karpenterv1.NodeClaimList{})
	c.Client, err = client.New(c.Config, client.Options{Scheme: scheme})
	return err
}

// Stop kills every process of the cluster, those from Run too, and removes Dir.
// It may be called more than once.
func (c *Cluster) Stop() {
	c.stopOnce.Do(func() {
		c.cancel()
		// The data is thrown away, so nothing needs time to shut down.
		for _, p := range slices.Backward(c.started()) {
			p.Kill()
		}
		if err := errors.Join(os.RemoveAll(c.Dir), c.dirLock.Close()); err != nil {
			say(c.opts.Progress, "cleaning up: %v", err)
		}
	})
}

// Logs returns the end of each process's log, to show after a failure and
// before Stop.
func (c *Cluster) Logs() string {
	const tail = 15
	var out strings.Builder
	for _, p := range c.started() {
		lines := strings.Split(strings.TrimSpace(p.Log()), "\n")
		fmt.Fprintf(&out, "--- %s (%s)\n%s\n", p.name, p.state(), strings.Join(lines[max(0, len(lines)-tail):], "\n"))
	}
	return out.String()
}
