package differential

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const probeLabel = "probe"

// answer is the scheduler's first word on a pod.
type answer struct {
	// pod is as the API server admitted it and the product would read it.
	pod *corev1.Pod
	// node is empty where the scheduler found none, and refusal then says why.
	node, refusal string
}

// probe puts a pod to the scheduler, and takes it away again. All pods have one priority, so none is preempted.
func (s *stage) probe(pod *corev1.Pod) answer {
	s.asked++
	pod = pod.DeepCopy()
	// A late write by the scheduler about the last probe must not reach this one.
	pod.Name = fmt.Sprintf("%s-%d", pod.Name, s.asked)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, probeLabel, "")
	s.must(s.Client.Create(s.Context(), pod))
	a := s.awaitAnswer(pod)
	s.must(s.Client.Delete(s.Context(), pod, client.GracePeriodSeconds(0)))
	collect.Trim(pod)
	return a
}

func (s *stage) awaitAnswer(pod *corev1.Pod) answer {
	timeout := time.After(time.Minute)
	for {
		select {
		case <-timeout:
			s.Fatalf("the scheduler said nothing about %s\n%s", pod.Name, s.Logs())
		case event := <-s.probes.ResultChan():
			seen, ok := event.Object.(*corev1.Pod)
			if !ok {
				s.Fatalf("the watch on pods ended: %v\n%s", event.Object, s.Logs())
			}
			scheduled := snapshot.PodCondition(seen, corev1.PodScheduled)
			switch {
			case seen.UID != pod.UID:
			case seen.Spec.NodeName != "":
				return answer{pod: pod, node: seen.Spec.NodeName}
			case scheduled.Reason == corev1.PodReasonUnschedulable:
				return answer{pod: pod, refusal: scheduled.Message}
			case scheduled.Status == corev1.ConditionFalse:
				s.Fatalf("the scheduler failed on %s: %s", pod.Name, scheduled.Message)
			}
		}
	}
}

// ticket is a resource that only one node has.
func ticket(node string) corev1.ResourceName {
	return corev1.ResourceName("ticket.example.com/" + node)
}

// onlyOn gives the pod with a request that keeps it off all other nodes.
// Node affinity would do that too, but also narrow the domains that its spreads count.
func onlyOn(node string, pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	pod.Spec.Containers[0].Resources.Limits[ticket(node)] = resource.MustParse("1")
	return pod
}
