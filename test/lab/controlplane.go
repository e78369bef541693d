package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	// etcd has no authentication, so it listens on sockets in the cluster's
	// private folder. Their names are relative, as a socket's path must be
	// short, and look like host:port, as etcd insists.
	etcdSocket     = "etcd:1"
	etcdPeerSocket = "etcd:2"

	// Both ranges are reserved for benchmarks, and nothing dials them. With
	// pods inside 127/8, EndpointSlices would stay empty.
	podCIDR     = "198.18.0.0/16"
	serviceCIDR = "198.19.0.0/16"
)

// controllers are those that workloads, nodes and volumes depend on.
var controllers = []string{
	"clusterrole-aggregation-controller",
	"daemonset-controller",
	"deployment-controller",
	"disruption-controller",
	"endpointslice-controller",
	"ephemeral-volume-controller",
	"garbage-collector-controller",
	"job-controller",
	"namespace-controller",
	"node-lifecycle-controller",
	"persistentvolume-binder-controller",
	"persistentvolume-protection-controller",
	"persistentvolumeclaim-protection-controller",
	"pod-garbage-collector-controller",
	"replicaset-controller",
	"resourcequota-controller",
	"serviceaccount-controller",
	"statefulset-controller",
	"taint-eviction-controller",
}

func (c *Cluster) startEtcd(ctx context.Context) error {
	_, err := c.runProgram(etcd, nil,
		"--data-dir=etcd-data",
		"--listen-client-urls=unix://"+etcdSocket,
		"--advertise-client-urls=unix://"+etcdSocket,
		"--listen-peer-urls=unix://"+etcdPeerSocket,
		"--initial-advertise-peer-urls=unix://"+etcdPeerSocket,
		"--initial-cluster=default=unix://"+etcdPeerSocket,
		"--enable-grpc-gateway=false",
		"--unsafe-no-fsync",
		"--log-level=warn",
	)
	if err != nil {
		return err
	}
	return c.await(ctx, "etcd to listen", func(context.Context) error {
		_, err := os.Stat(c.path(etcdSocket))
		return err
	})
}

func (c *Cluster) startAPIServer(ctx context.Context) error {
	if err := errors.Join(c.writeFile(auditPolicyFile, []byte(auditPolicy)), c.writeFile(egressFile, []byte(egress))); err != nil {
		return err
	}
	return c.serveAPI(ctx, func() (string, error) {
		port, err := freePort()
		c.server = "https://" + net.JoinHostPort(loopback, port)
		return port, errors.Join(err, c.connect())
	})
}

// RestartAPIServer kills the API server and the controller manager, and waits until another API server is ready on its port.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	if !c.opts.Restartable {
		return errors.New("restarting the API server needs a cluster started with Options.Restartable")
	}
	for _, p := range c.started() {
		switch p.name {
		case apiServer, controllerManager:
			c.setVital(p, false)
			p.Kill()
		case scheduler:
			c.setVital(p, false)
		}
	}
	err := c.serveAPI(ctx, func() (string, error) { return c.server[strings.LastIndex(c.server, ":")+1:], nil })
	if err != nil || c.opts.SchedulerOnly {
		return err
	}
	// One that lived on would miss a pod that came and went in the gap in its watch, and that ReplicaSet would stand still.
	return c.startControllerManager(ctx)
}

// ReviveScheduler starts the scheduler again if it has exited, as it may after a gap in its watch, and then gives its log.
func (c *Cluster) ReviveScheduler(ctx context.Context) (log string, err error) {
	for _, p := range slices.Backward(c.started()) {
		if p.name != scheduler {
			continue
		}
		if c.setVital(p, false); !p.Exited() {
			break
		}
		return p.Log(), c.startScheduler(ctx)
	}
	return "", nil
}

func (c *Cluster) serveAPI(ctx context.Context, pickPort func() (string, error)) error {
	return c.serve(ctx, server{
		program: apiServer,
		args: func(port string) ([]string, error) {
			return append(servingArgs(port), c.apiServerArgs()...), nil
		},
		probe: func(ctx context.Context, _ string) error {
			if err := c.get(ctx, c.server+"/readyz"); err != nil {
				return err
			}
			_, err := c.Clientset.CoreV1().Namespaces().Get(ctx, corev1.NamespaceDefault, metav1.GetOptions{})
			return err
		},
	}, pickPort)
}

func (c *Cluster) apiServerArgs() []string {
	args := []string{
		"--etcd-servers=unix://" + etcdSocket,
		"--advertise-address=" + loopback,
		"--endpoint-reconciler-type=none", // It refuses a loopback address.
		"--service-cluster-ip-range=" + serviceCIDR,
		// No node has such an address, so logs and exec fail without dialling.
		"--kubelet-preferred-address-types=ExternalDNS",
		"--egress-selector-config-file=" + egressFile,

		"--client-ca-file=" + caFile,
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + serviceAccountFile,
		"--service-account-signing-key-file=" + serviceAccountFile,
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		"--allow-privileged", // Many real DaemonSets ask for it.

		"--audit-policy-file=" + auditPolicyFile,
		"--audit-log-path=" + auditLogFile,
		"--audit-log-maxsize=100000", // In MB: Writes reads one file, so never rotate.

		"--enable-priority-and-fairness=false",
		"--runtime-config=certificates.k8s.io/v1=false,flowcontrol.apiserver.k8s.io/v1=false",
		"--profiling=false",
	}
	if c.opts.Restartable {
		args = append(args, "--watch-cache-sizes=pods#0")
	}
	if c.opts.SchedulerOnly {
		// Each of these leaves work for a controller.
		args = append(args, "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection")
	}
	return args
}

func servingArgs(port string) []string {
	return []string{
		"--bind-address=" + loopback,
		"--secure-port=" + port,
		"--tls-cert-file=" + servingCertFile,
		"--tls-private-key-file=" + servingKeyFile,
	}
}

func clientArgs(kubeconfig string) []string {
	return []string{"--kubeconfig=" + kubeconfig, "--kube-api-qps=500", "--kube-api-burst=1000", "--leader-elect=false"}
}

func (c *Cluster) startControllerManager(context.Context) error {
	kubeconfig, err := c.KubeconfigFor("system:kube-controller-manager")
	if err != nil {
		return err
	}
	_, err = c.runProgram(controllerManager, nil, append(clientArgs(kubeconfig),
		"--secure-port=0",
		"--controllers="+strings.Join(controllers, ","),
		"--use-service-account-credentials",
		// Nodes send no heartbeats: that saves CPU, and a starved KWOK cannot
		// make them fail. FailNode does it on purpose.
		"--node-monitor-grace-period=8760h",
		"--node-startup-grace-period=8760h",
		// It is created by default under /usr/libexec.
		"--flex-volume-plugin-dir="+c.path("flexvolume"),
	)...)
	return err
}

// awaitControllerManager waits for the service account that pods need.
func (c *Cluster) awaitControllerManager(ctx context.Context) error {
	return c.await(ctx, "the default service account", func(ctx context.Context) error {
		_, err := c.Clientset.CoreV1().ServiceAccounts(corev1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (c *Cluster) startScheduler(ctx context.Context) error {
	kubeconfig, err := c.KubeconfigFor("system:kube-scheduler")
	if err != nil {
		return err
	}
	return c.serve(ctx, server{
		program: scheduler,
		args: func(port string) ([]string, error) {
			return append(servingArgs(port), clientArgs(kubeconfig)...), nil
		},
		probe: func(ctx context.Context, port string) error {
			return c.get(ctx, "https://"+net.JoinHostPort(loopback, port)+"/readyz")
		},
	}, freePort)
}

// get returns nil if one of the cluster's programs answers 200.
func (c *Cluster) get(ctx context.Context, url string) error {
	httpClient, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	if err := response.Body.Close(); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", url, response.Status)
	}
	return nil
}
