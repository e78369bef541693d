package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/elbowroom/elbowroom/test/lab"
)

const (
	// argoName is that of Argo CD's namespace and of its user.
	argoName = "argocd"

	// The CRDs keep every field, in place of Argo CD's own, which its package lacks.
	argoCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions:
  - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`
	argoSettings = `
apiVersion: v1
kind: Namespace
metadata: {name: argocd}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}}
data: {%s}
---
apiVersion: v1
kind: Secret
metadata: {name: argocd-secret, namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}}
stringData: {server.secretkey: unused}
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: default, namespace: argocd}
spec:
  sourceRepos: ["*"]
  destinations: [{server: "*", namespace: "*"}]
  clusterResourceWhitelist: [{group: "*", kind: "*"}]
`
	argoApplication = `
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: %[1]s, namespace: argocd}
spec:
  project: default
  source: {repoURL: "file://%[2]s", path: %[1]s, targetRevision: HEAD, %[3]s}
  destination: {server: "https://kubernetes.default.svc", namespace: %[4]s}
  syncPolicy: {automated: {prune: true, selfHeal: true}, syncOptions: [%[5]s]}
`
)

// installedByMake gives the folder that make conformance names in a variable, or skips the test.
func installedByMake(t *testing.T, variable string) string {
	t.Helper()
	dir := os.Getenv(variable)
	if dir == "" {
		fmt.Printf("SKIPPED %s: %s is not set; run make conformance\n", t.Name(), variable)
		t.Skip(variable + " is not set; run make conformance")
	}
	return dir
}

// argoCD is a world with Argo CD's repository server and application controller, and a Git repository with a folder for each Application.
type argoCD struct {
	*world
	repository, syncOptions string
}

// startArgoCD takes the folder of its programs, and the entries of argocd-cm and each Application's sync options as YAML.
func (w *world) startArgoCD(bin, settings, syncOptions string) *argoCD {
	w.Helper()
	interfaces, err := net.Interfaces()
	w.must(err)
	if slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp }) {
		w.Fatal("Argo CD listens on every address, so it may run only under test/conformance/loopback-only")
	}
	a := &argoCD{world: w, repository: filepath.Join(w.Dir, "git"), syncOptions: syncOptions}
	w.must(os.Mkdir(a.repository, 0o700))
	a.git("init", "--quiet")
	w.must(w.Apply(w.ctx, fmt.Sprintf(argoCRD, "Application", "applications")+"---"+fmt.Sprintf(argoCRD, "AppProject", "appprojects")))
	w.until("Argo CD's kinds to be served", func() bool { return w.Apply(w.ctx, fmt.Sprintf(argoSettings, settings)) == nil })

	kubeconfig, err := w.KubeconfigFor(argoName, "system:masters")
	w.must(err)
	git, err := exec.LookPath("git")
	w.must(err)
	env := []string{
		"PATH=" + bin + ":" + filepath.Dir(git), "KUBECONFIG=" + kubeconfig, "ARGOCD_FAKE_IN_CLUSTER=true", "ARGOCD_GPG_ENABLED=false",
		"ARGOCD_ASK_PASS_SOCK=" + filepath.Join(w.Dir, "ask-pass"),
	}
	for _, folder := range []string{"ARGOCD_TLS_DATA_PATH", "ARGOCD_SSH_DATA_PATH", "ARGOCD_GPG_DATA_PATH", "ARGOCD_PLUGINSOCKFILEPATH"} {
		env = append(env, folder+"="+w.TempDir())
	}
	redis, repoServer := w.freeAddress(), w.freeAddress()
	port := func(address string) string { return address[strings.LastIndex(address, ":")+1:] }
	run := func(name, program string, args ...string) {
		process, err := w.RunWithEnv(name, filepath.Join(bin, program), append(slices.Clip(env), "ARGOCD_BINARY_NAME="+name), args...)
		w.must(err)
		w.Cleanup(func() {
			if log := process.Log(); w.Failed() {
				w.Logf("the end of the log of %s:\n%s", name, log[max(0, len(log)-3000):])
			}
		})
	}
	listens := func(address string) func() bool {
		return func() bool {
			connection, err := new(net.Dialer).DialContext(w.ctx, "tcp", address)
			return err == nil && connection.Close() == nil
		}
	}
	run("redis", "redis-server", "--bind", "127.0.0.1", "--port", port(redis), "--save", "")
	w.until("Redis to listen", listens(redis))
	run("argocd-repo-server", "argocd", "--redis", redis, "--address=127.0.0.1", "--port", port(repoServer), "--disable-tls",
		"--metrics-address=127.0.0.1", "--metrics-port=0", "--loglevel=warn")
	w.until("the repository server to listen", listens(repoServer))
	run("argocd-application-controller", "argocd", "--redis", redis, "--repo-server", repoServer, "--repo-server-plaintext",
		"--kubeconfig", kubeconfig, "--namespace", argoName, "--metrics-port=0", "--loglevel=warn")
	w.Cleanup(func() {
		if w.Failed() {
			for _, name := range []string{"elbowroom", "shop", "nodes"} {
				w.Logf("Application %s: %+v", name, a.application(name).Status)
			}
		}
	})
	return a
}

func (a *argoCD) git(args ...string) string {
	a.Helper()
	command := exec.CommandContext(a.ctx, "git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.invalid"}, args...)...)
	command.Dir, command.Env = a.repository, []string{"HOME=" + a.Dir, "GIT_CONFIG_NOSYSTEM=1"}
	output, err := command.CombinedOutput()
	if err != nil {
		a.Fatalf("git %s: %v\n%s", args[0], err, output)
	}
	return strings.TrimSpace(string(output))
}

func (a *argoCD) commit() {
	a.Helper()
	a.git("add", "--all")
	a.git("commit", "--quiet", "--message", "Change")
}

// store commits the objects as all that an Application's folder holds.
func (a *argoCD) store(name string, objects ...client.Object) {
	a.Helper()
	dir := filepath.Join(a.repository, name)
	a.must(os.RemoveAll(dir))
	a.must(os.Mkdir(dir, 0o700))
	for _, object := range objects {
		kind, err := apiutil.GVKForObject(object, a.Client.Scheme())
		a.must(err)
		object.GetObjectKind().SetGroupVersionKind(kind)
		encoded, err := json.Marshal(object)
		a.must(err)
		// People do not commit a status.
		var fields map[string]json.RawMessage
		a.must(json.Unmarshal(encoded, &fields))
		delete(fields, "status")
		encoded, err = json.Marshal(fields)
		a.must(err)
		a.must(os.WriteFile(filepath.Join(dir, kind.Kind+"-"+object.GetName()+".json"), encoded, 0o600))
	}
	a.commit()
}

// deploy makes an Application of a folder, with prune and self-heal. source holds more fields of spec.source.
func (a *argoCD) deploy(name, namespace, source string) {
	a.Helper()
	a.must(a.Apply(a.ctx, fmt.Sprintf(argoApplication, name, a.repository, source, namespace, a.syncOptions)))
	a.synced(name)
}

// application is what the tests read of one.
type application struct {
	Metadata struct{ Annotations map[string]string }
	Status   struct {
		Sync           struct{ Status, Revision string }
		Health         struct{ Status string }
		OperationState struct{ Phase, Message string }
		Conditions     []struct{ Type, Message string }
		Resources      []struct{ Kind, Name, Status string }
	}
}

func applicationPath(name string) string {
	return "/apis/argoproj.io/v1alpha1/namespaces/" + argoName + "/applications/" + name
}

// application is empty if it cannot be read.
func (a *argoCD) application(name string) (app application) {
	if body, err := a.Clientset.CoreV1().RESTClient().Get().AbsPath(applicationPath(name)).DoRaw(context.WithoutCancel(a.ctx)); err == nil {
		a.must(json.Unmarshal(body, &app))
	}
	return app
}

// compared has Argo CD compare an Application with Git now.
func (a *argoCD) compared(name string) (app application) {
	a.Helper()
	const refresh = "argocd.argoproj.io/refresh"
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "normal"}}}`, refresh)
	a.must(a.Clientset.CoreV1().RESTClient().Patch(types.MergePatchType).AbsPath(applicationPath(name)).Body(patch).Do(a.ctx).Error())
	a.until("Argo CD to compare "+name, func() bool {
		app = a.application(name)
		return app.Status.Sync.Status != "" && app.Metadata.Annotations[refresh] == ""
	})
	return app
}

// synced waits until an Application stands as the last commit has it.
func (a *argoCD) synced(name string) {
	a.Helper()
	head := a.git("rev-parse", "HEAD")
	a.compared(name)
	a.until(name+" to be Synced", func() bool {
		status := a.application(name).Status
		return status.Sync.Status == "Synced" && status.Sync.Revision == head && status.OperationState.Phase == "Succeeded"
	})
}

// changes lists what Argo CD has written to the cluster, by the API server's record, apart from its own objects and events.
func (a *argoCD) changes() []lab.Write {
	a.Helper()
	writes, err := a.Writes(argoName)
	a.must(err)
	return slices.DeleteFunc(writes, func(write lab.Write) bool { return write.DryRun || write.Namespace == argoName })
}
