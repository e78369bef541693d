package chart

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/test/lab"
)

// Kubelet does what KWOK does not: it runs the chart's pods, as local processes under their ServiceAccounts.
type Kubelet struct {
	Cluster *lab.Cluster
	// Programs is the folder that stands for the image.
	Programs string
	// Env holds NAME=value pairs.
	Env []string
	// Intercept, if set, gets the writes of each process.
	Intercept lab.Interceptor
}

// Run starts a pod's command, with more arguments after its own.
func (k Kubelet) Run(ctx context.Context, pod *corev1.PodSpec, more ...string) (*lab.Process, error) {
	container := pod.Containers[0]
	args := slices.Clone(container.Args)
	for _, mount := range container.VolumeMounts {
		dir, err := k.mount(ctx, pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })])
		if err != nil {
			return nil, err
		}
		for i := range args {
			args[i] = strings.Replace(args[i], mount.MountPath, dir, 1)
		}
	}
	kubeconfig, err := k.Cluster.KubeconfigForServiceAccount(ctx, Namespace, pod.ServiceAccountName)
	if err == nil && k.Intercept != nil {
		err = k.Cluster.Intercept(kubeconfig, k.Intercept)
	}
	if err != nil {
		return nil, err
	}
	return k.Cluster.RunWithEnv(container.Name, filepath.Join(k.Programs, container.Command[0]), k.Env,
		slices.Concat(args, []string{"--kubeconfig=" + kubeconfig}, more)...)
}

// mount writes a ConfigMap or a Secret to a folder. Any other volume stays empty.
func (k Kubelet) mount(ctx context.Context, volume corev1.Volume) (string, error) {
	dir, err := os.MkdirTemp(k.Cluster.Dir, "volume-")
	if err != nil {
		return "", err
	}
	var configMap corev1.ConfigMap
	var secret corev1.Secret
	if volume.ConfigMap != nil {
		err = k.Cluster.Client.Get(ctx, client.ObjectKey{Namespace: Namespace, Name: volume.ConfigMap.Name}, &configMap)
	} else if volume.Secret != nil {
		err = k.Cluster.Client.Get(ctx, client.ObjectKey{Namespace: Namespace, Name: volume.Secret.SecretName}, &secret)
	}
	for name, content := range configMap.Data {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	for name, content := range secret.Data {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return dir, err
}

// Replica is one of the controller's pods.
type Replica struct {
	*lab.Process
	// Webhook is the address of its webhook, and is empty where it has none.
	Webhook string

	probe string
}

// RunReplica starts the controller on free loopback ports.
func (k Kubelet) RunReplica(ctx context.Context, pod *corev1.PodSpec) (*Replica, error) {
	metrics, metricsErr := lab.FreeAddress()
	health, healthErr := lab.FreeAddress()
	webhook, webhookErr := lab.FreeAddress()
	if err := errors.Join(metricsErr, healthErr, webhookErr); err != nil {
		return nil, err
	}
	process, err := k.Run(ctx, pod, "--metrics-bind-address="+metrics, "--health-probe-bind-address="+health, "--webhook-bind-address="+webhook)
	replica := &Replica{Process: process, probe: "http://" + health + pod.Containers[0].ReadinessProbe.HTTPGet.Path}
	if slices.ContainsFunc(pod.Containers[0].Ports, func(port corev1.ContainerPort) bool { return port.Name == "webhook" }) {
		replica.Webhook = webhook
	}
	return replica, err
}

// Ready reports whether the replica has read the cluster, and passes its readiness probe.
func (r *Replica) Ready(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.probe, http.NoBody)
	if err != nil || !strings.Contains(r.Log(), "watching the cluster") {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// Route has the chart's Service lead to the replica's webhook.
func (r *Replica) Route(ctx context.Context, cluster *lab.Cluster) error {
	return cluster.Route(ctx, Namespace, Release, 443, r.Webhook)
}

// WebhookAnswers reports whether a dry run with a bad annotation draws the webhook's warning.
func WebhookAnswers(ctx context.Context, cluster *lab.Cluster) (bool, error) {
	probe := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "probe", Annotations: map[string]string{v1alpha1.AnnotationRepair: "perhaps"}}}
	result := cluster.Clientset.CoreV1().RESTClient().Post().Resource("namespaces").Param("dryRun", metav1.DryRunAll).Body(probe).Do(ctx)
	return len(result.Warnings()) > 0, result.Error()
}
