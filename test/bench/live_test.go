package bench

import (
	"bytes"
	"context"
	"errors"
	"os"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/test/lab"
)

const spreadStrategy = `profiles:
- name: spread
  pluginConfig: [{name: RemovePodsViolatingTopologySpreadConstraint}]
  plugins: {balance: {enabled: [RemovePodsViolatingTopologySpreadConstraint]}}
`

// BenchmarkLive fills a real API server with 1,000 nodes and 30,000 pods, which takes minutes.
func BenchmarkLive(b *testing.B) {
	plugin, controller := build(b, "elbowroom"), build(b, "elbowroom-controller")
	cluster, err := lab.Start(b.Context(), lab.Options{SchedulerOnly: true, Progress: os.Stderr})
	must(b, err)
	defer cluster.Stop()
	descheduler, args, err := cluster.DeschedulerCommand(b.Context(), spreadStrategy)
	must(b, err)
	p := population{nodes: 1000}.load(b)
	must(b, p.fill(b.Context(), cluster.Client))

	// In turns, so that neither has the better minute of a shared machine.
	for range 3 {
		b.Run("diagnose", func(b *testing.B) { diagnose(b, plugin, p, "-A", "--kubeconfig", cluster.Kubeconfig) })
		b.Run("diagnose-untuned-collector", func(b *testing.B) {
			b.Setenv("GOGC", "100")
			diagnose(b, plugin, p, "-A", "--kubeconfig", cluster.Kubeconfig)
		})
		b.Run("descheduler", func(b *testing.B) {
			_, log, _ := measure(b, descheduler, append(args, "--dry-run", "--v=1")...)
			evictions := bytes.Count(log, []byte("Evicted pod in dry run mode"))
			if b.ReportMetric(float64(evictions), "evictions"); evictions == 0 {
				b.Errorf("it found nothing:\n%s", log)
			}
		})
	}
	benchmarkController(b, controller, cluster, p)
}

func (p *population) fill(ctx context.Context, c client.Client) error {
	create := func(object client.Object) error {
		object.SetResourceVersion("")
		return c.Create(ctx, object)
	}
	if err := create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for n := range p.nodes {
		group.Go(func() error { return create(p.nodeAt(n)) })
	}
	// No controller manager and no kubelet runs, so each status is written here.
	for n := range p.apps() {
		group.Go(func() error {
			a := p.appAt(n)
			err := create(a.deployment)
			a.deployment.Status = p.deployment.Status
			a.deployment.Status.ObservedGeneration = a.deployment.Generation
			a.link()
			err = errors.Join(err, c.Status().Update(ctx, a.deployment), create(a.set))
			a.link()
			for _, pod := range a.pods {
				err = errors.Join(err, create(pod))
				pod.Status = *p.pod.Status.DeepCopy()
				err = errors.Join(err, c.Status().Update(ctx, pod))
			}
			return err
		})
	}
	return group.Wait()
}
