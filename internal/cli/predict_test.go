package cli

import (
	"fmt"
	"strings"
	"testing"
)

const hugeManifest = `apiVersion: apps/v1
kind: Deployment
metadata: {name: huge}
spec:
  selector: {matchLabels: {app: huge}}
  template:
    metadata: {labels: {app: huge}}
    spec:
      containers:
      - {name: main, image: huge, resources: {requests: {cpu: "64"}}}
`

func TestDiagnoseWithAManifest(t *testing.T) {
	h := newHarness(t)
	h.stdin = hugeManifest
	h.run("diagnose", "--with", "-").want(1, "Deployment/huge in shop", "PodTooLarge", "if the manifest is applied")
	h.run("diagnose", "--with", "-", "-f", h.file("saved.json", h.saved())).want(1, "Deployment/huge in default")
	h.run("diagnose", "--with", "-", "deploy/huge").want(1, "PodTooLarge")
	h.run("diagnose", "--with", "-", "deploy/cart").want(0, "!PodTooLarge")
	h.run("diagnose", "--with", "-", "deploy/hgue").want(2, "is not in the manifest")

	// The context's namespace must not hide an object that names another.
	h.stdin = strings.Replace(hugeManifest, "{name: huge}", "{name: huge, namespace: new}", 1)
	h.run("diagnose", "--with", "-").want(1, "Deployment/huge in new", "judged as a first install")

	h.run("diagnose", "--with", "-", "-f", "-").want(2, "only one of -f and --with")
	h.stdin = ""
	h.run("diagnose", "--with", "-").want(2, "standard input")
}

// withPod gives a small Deployment whose pod spec has more lines.
func withPod(lines ...string) string {
	return strings.Replace(hugeManifest, `"64"`, "500m", 1) + "      " + strings.Join(lines, "\n      ") + "\n"
}

func TestAManifestIsNeverPassedUnseen(t *testing.T) {
	const (
		container = `{containers: [{name: main, image: app, resources: {requests: {cpu: "64"}}}], restartPolicy: Never}`
		scaler    = "---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h}, spec: {scaleTargetRef: {kind: Deployment, name: huge}, %s}}\n"
		scaled    = "---\n{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: queue}}\n"
	)
	small := withPod()
	for name, test := range map[string]struct {
		manifest string
		code     int
		says     []string
	}{
		"a CronJob":           {"{apiVersion: batch/v1, kind: CronJob, metadata: {name: c}, spec: {jobTemplate: {spec: {template: {spec: " + container + "}}}}}", 1, []string{"CronJob/c in shop", "PodTooLarge"}},
		"a custom resource":   {"{apiVersion: example.com/v1, kind: Training, metadata: {name: c}, spec: {roles: [{replicas: 2, template: {spec: " + container + "}}]}}", 1, []string{"Training/c in shop", "2 pods would stay Pending", "started afresh"}},
		"a suspended one":     {"{apiVersion: batch/v1, kind: CronJob, metadata: {name: c}, spec: {suspend: true, jobTemplate: {spec: {template: {spec: " + container + "}}}}}", 0, []string{"!PodTooLarge"}},
		"bounds that cross":   {small + fmt.Sprintf(scaler, "minReplicas: 5, maxReplicas: 2"), 2, []string{"no less than minReplicas"}},
		"a group that is not": {strings.Replace(small, "apps/v1", "apps.k8s.io/v1", 1), 2, []string{"apiVersion: apps/v1"}},
		"a template that an operator completes": {
			"{apiVersion: example.com/v1, kind: Search, metadata: {name: s}, spec: {podTemplate: {spec: {containers: [{name: main}]}}}}\n" +
				"---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {pod-security.kubernetes.io/enforce: restricted}}}",
			0, []string{"!PodSecurity", "what its controller adds"},
		},
		"a quota for one of two": {
			small + "---\n" + strings.ReplaceAll(small, "huge", "twin") + "---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: 1}}}",
			1, []string{"ResourceQuota q has no room", "with the manifest's other workloads"},
		},
		"a minimum":           {small + fmt.Sprintf(scaler, "minReplicas: 500, maxReplicas: 600"), 1, []string{"would stay Pending"}},
		"a maximum":           {small + fmt.Sprintf(scaler, "maxReplicas: 600"), 0, []string{"at the maximum of HorizontalPodAutoscaler/h, 600 replicas"}},
		"a scaler of nothing": {fmt.Sprintf(scaler, "maxReplicas: 2"), 2, []string{"its target Deployment/huge is not in the manifest"}},
		"an unknown kind":     {small + scaled, 0, []string{"ScaledObject/queue was not fully judged"}},
		"that alone":          {scaled, 2, []string{"Could not tell"}},
		"a harmless kind":     {"{apiVersion: v1, kind: Secret, metadata: {name: s}}", 0, []string{"!not fully judged"}},
		"a kind's case":       {strings.Replace(small, "Deployment", "deployment", 1), 2, []string{"write kind: Deployment and apiVersion: apps/v1"}},
		"no group":            {strings.Replace(small, "apps/v1", "v1", 1), 2, []string{"no kind Deployment in apiVersion v1"}},
		"another project's":   {strings.Replace(small, "apps/v1", "apps.kruise.io/v1", 1), 0, []string{"started afresh"}},
		"a misspelt field":    {strings.Replace(small, "spec:\n", "spec:\n  replica: 90\n", 1), 2, []string{`unknown field "spec.replica"`}},
		"a changed selector":  {strings.Replace(small, "{name: huge}", "{name: cart}", 1), 1, []string{"spec.selector cannot be changed, and goes from app=cart to app=huge"}},
		"no RuntimeClass":     {withPod("runtimeClassName: sandbox"), 1, []string{"RuntimeClass sandbox is neither"}},
		"its overhead": {
			withPod("runtimeClassName: sandbox") + "---\n{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: sandbox}, handler: s, overhead: {podFixed: {cpu: 64}}}",
			1, []string{"needs 64500m cpu"},
		},
		"PodSecurity": {
			withPod("hostPID: true") + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {pod-security.kubernetes.io/enforce: baseline}}}",
			1, []string{`violate PodSecurity "baseline:latest": host namespaces`, "Namespace/shop was not fully judged"},
		},
		"a default limit": {
			small + "---\n{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, default: {cpu: 200m}}]}}",
			1, []string{"requests 500m cpu, above the limit of 200m"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			h.stdin = test.manifest
			h.run("diagnose", "-n", "shop", "-f", h.file("saved.json", h.saved()), "--with", "-").want(test.code, test.says...)
		})
	}
}

func TestAManifestThatChangesAPool(t *testing.T) {
	const (
		class = "---\n{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: main}, spec: {amiFamily: AL2023}}\n"
		pool  = `---
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: fixed}, spec: {replicas: %d, template: {spec: {
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: %s}, requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}]}}}}
`
		running = `---
{apiVersion: v1, kind: Node, metadata: {name: a, labels: {karpenter.sh/nodepool: fixed, node.kubernetes.io/instance-type: m5.large}},
  status: {allocatable: {cpu: 2, memory: 4Gi, pods: 9}, capacity: {cpu: 2}, conditions: [{type: Ready, status: "True"}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web-1, namespace: shop, ownerReferences: [{apiVersion: example.com/v1, kind: App, name: web, uid: u, controller: true}]},
  spec: {nodeName: a, containers: [{name: main}]}, status: {phase: Running}}
`
	)
	live := running + fmt.Sprintf(pool, 1, "main")
	for name, test := range map[string]struct {
		cluster, manifest string
		code              int
		says              []string
	}{
		"the same class":           {live + class, class, 0, []string{"!holds no workload"}},
		"a class that is missing":  {live + class, fmt.Sprintf(pool, 1, "typo"), 1, []string{"would launch no node: the pool's EC2NodeClass typo does not exist"}},
		"one that may be":          {live, fmt.Sprintf(pool, 1, "typo"), 0, []string{"NodePool/fixed was not fully judged"}},
		"a static pool is emptied": {live + class, fmt.Sprintf(pool, 0, "main"), 1, []string{"App/web", "a would be removed, since its pool has fewer replicas"}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			h.stdin = test.manifest
			h.run("diagnose", "-f", h.file("saved.yaml", test.cluster), "--with", "-").want(test.code, test.says...)
		})
	}
}

func TestADumpThatLacksItsPodsTellsNothing(t *testing.T) {
	h := newHarness(t)
	h.inventory.Pods = nil
	h.run("diagnose", "-f", h.file("saved.json", h.saved())).want(2, "the input holds none", "Could not tell", "!No findings")
}
