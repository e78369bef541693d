package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/metadata"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/report"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// completionTimeout bounds how long a press of Tab can hang the shell. Completion fails silently.
const completionTimeout = 3 * time.Second

var completeObjectFiles = cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt)

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(name, complete); err != nil {
		panic(err) // The flag is not declared: any test shows it.
	}
}

func (a *app) completeKubectlFlags(root *cobra.Command) {
	fromKubeconfig := func(flag string, names func(clientcmdapi.Config) []string) {
		completeFlag(root, flag, func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			config, _ := a.cluster.flags.ToRawKubeConfigLoader().RawConfig()
			return offer(names(config), "", typed), cobra.ShellCompDirectiveNoFileComp
		})
	}
	fromKubeconfig("context", func(c clientcmdapi.Config) []string { return slices.Collect(maps.Keys(c.Contexts)) })
	fromKubeconfig("cluster", func(c clientcmdapi.Config) []string { return slices.Collect(maps.Keys(c.Clusters)) })
	fromKubeconfig("user", func(c clientcmdapi.Config) []string { return slices.Collect(maps.Keys(c.AuthInfos)) })
	completeFlag(root, "namespace", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		var names []string
		if files, _ := cmd.Flags().GetStringArray("filename"); len(files) > 0 {
			names = lists.Map(savedWorkloads(files), func(w *snapshot.Workload) string { return w.Namespace })
		} else {
			names = a.liveNames(cmd.Context(), corev1.SchemeGroupVersion.WithResource("namespaces"), "")
		}
		return offer(validNames(names), "", typed), cobra.ShellCompDirectiveNoFileComp
	})
}

// completeSubject completes KIND/NAME and KIND NAME.
func (a *app) completeSubject(from *source, kinds []builtInKind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		kind, _, slashed := strings.Cut(typed, "/")
		switch {
		case len(args) == 0 && slashed:
			return offer(a.subjectNames(cmd.Context(), from, kind), kind+"/", typed), cobra.ShellCompDirectiveNoFileComp
		case len(args) == 0:
			starts := lists.Map(kinds, func(k builtInKind) string { return strings.ToLower(k.kind) + "/" })
			return offer(starts, "", typed), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		case len(args) == 1 && !strings.Contains(args[0], "/"):
			return offer(a.subjectNames(cmd.Context(), from, args[0]), "", typed), cobra.ShellCompDirectiveNoFileComp
		default:
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
	}
}

func (a *app) subjectNames(ctx context.Context, from *source, kind string) []string {
	namespace, err := a.namespace(from)
	if err != nil {
		return nil
	}
	if from.allNamespaces {
		namespace = ""
	}
	k, builtIn := findBuiltIn(kind)
	if from.live() && builtIn {
		return validNames(a.liveNames(ctx, k.resource(), namespace))
	}
	var names []string
	for _, w := range savedWorkloads(from.files) {
		switch {
		case namespace != "" && w.Namespace != namespace:
		case w.Kind == k.kind || spells(kind, w.Kind):
			names = append(names, w.Name)
		case k.kind == snapshot.KindPod:
			names = append(names, lists.Map(w.Pods, (*snapshot.Pod).GetName)...)
		case k.kind == snapshot.KindReplicaSet:
			names = append(names, lists.Map(w.ReplicaSets, (*appsv1.ReplicaSet).GetName)...)
		}
	}
	return validNames(names)
}

func savedWorkloads(files []string) []*snapshot.Workload {
	inventory, err := collect.FromFiles(files, nil)
	if err != nil {
		return nil
	}
	return snapshot.New(inventory.Objects, snapshot.Capacity{}).Workloads
}

func (a *app) liveNames(ctx context.Context, resource schema.GroupVersionResource, namespace string) []string {
	config, err := a.cluster.config()
	if err != nil {
		return nil
	}
	c, err := metadata.NewForConfig(config)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	list, err := c.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	return lists.Map(list.Items, func(item metav1.PartialObjectMetadata) string { return item.Name })
}

// validNames drops what only a made-up file could hold, since a shell may expand what it is offered.
func validNames(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return len(validation.IsDNS1123Subdomain(name)) > 0 })
}

// offer gives, sorted and once each, the words that go on from what was typed.
func offer(names []string, prefix, typed string) []string {
	var offers []string
	for _, name := range names {
		if word := prefix + name; strings.HasPrefix(word, typed) {
			offers = append(offers, report.Plain(word))
		}
	}
	slices.Sort(offers)
	return slices.Compact(offers)
}
