package controllers

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/controllers/admission/scope"
	"github.com/elbowroom/elbowroom/controllers/capacity"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/install"
	"github.com/elbowroom/elbowroom/internal/metrics"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/slack"
	"github.com/elbowroom/elbowroom/internal/state"
)

// Options are what the command line sets.
type Options struct {
	Configuration v1alpha1.Configuration
	// Cloud is nil where none is configured.
	Cloud cloud.Provider
	// GroupsConfigMap, if set, is kept filled with the names of the node groups that Elbowroom owns.
	GroupsConfigMap string
	// Slack is nil where none is configured.
	Slack *slack.Notifier
	// Local runs outside the cluster, on free loopback ports, and installs what is needed.
	Local bool
	// Namespace holds the lease and the placeholders.
	Namespace   string
	LeaderElect bool

	MetricsAddress, HealthAddress string
	Webhook                       WebhookOptions
}

// Run runs the controller until the context ends.
func Run(ctx context.Context, cluster *rest.Config, options Options) error {
	// Karpenter's types add themselves to client-go's scheme.
	scheme := clientgoscheme.Scheme
	if err := errors.Join(v1alpha1.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme)); err != nil {
		return err
	}
	cluster.Wrap(apply.WithoutEvictionRetries)
	live, err := client.New(cluster, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	if options.Cloud != nil && options.GroupsConfigMap != "" {
		options.Cloud = install.RecordGroups(options.Cloud, live, client.ObjectKey{Namespace: options.Namespace, Name: options.GroupsConfigMap})
	}
	acts := options.Configuration.Mode != v1alpha1.ModeObserve
	var serving webhook.Options
	var rotator *install.Rotator
	if options.Local {
		local, err := install.PrepareLocal()
		if err != nil {
			return err
		}
		options.MetricsAddress, options.HealthAddress, serving = local.MetricsAddress, local.HealthAddress, local.Webhook
		if acts {
			if err := local.Install(ctx, live, options.Namespace); err != nil {
				return fmt.Errorf("preparing the cluster: %w", err)
			}
			defer local.RemoveWebhook(ctx, live)
			options.Webhook.Name = install.LocalWebhookName
		}
	} else if acts {
		if serving, rotator, err = options.Webhook.server(live, options.Namespace); err != nil {
			return err
		}
	}
	mgr, err := manager.New(cluster, manager.Options{
		Scheme:                 scheme,
		Cache:                  state.CacheOptions(),
		Metrics:                options.metricsServer(),
		HealthProbeBindAddress: options.HealthAddress,
		WebhookServer:          webhook.NewServer(serving),
		// A lease is a write, and observe mode makes none but events.
		LeaderElection:                options.LeaderElect && acts,
		LeaderElectionID:              "elbowroom",
		LeaderElectionNamespace:       options.Namespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	if rotator != nil {
		if err := mgr.Add(rotator); err != nil {
			return err
		}
	}
	var notifiers []events.Notifier
	if options.Slack != nil {
		notifiers = append(notifiers, options.Slack)
		if err := mgr.Add(options.Slack); err != nil {
			return err
		}
	}
	recorder, stopRecording, err := newRecorder(cluster, scheme, notifiers)
	if err != nil {
		return err
	}
	defer stopRecording()
	if err := register(ctx, mgr, live, recorder, options); err != nil {
		return err
	}
	log.FromContext(ctx).Info("starting", "mode", options.Configuration.Mode, "metrics", options.MetricsAddress, "health", options.HealthAddress)
	return mgr.Start(ctx)
}

// metricsServer serves only those whom the API server lets read /metrics, since the series name workloads. A local run is on loopback.
func (o Options) metricsServer() metricsserver.Options {
	if o.Local {
		return metricsserver.Options{BindAddress: o.MetricsAddress}
	}
	return metricsserver.Options{
		BindAddress: o.MetricsAddress, SecureServing: true, TLSOpts: []func(*tls.Config){withoutHTTP2},
		FilterProvider: filters.WithAuthenticationAndAuthorization,
	}
}

func register(ctx context.Context, mgr manager.Manager, live client.Client, recorder *events.Recorder, options Options) error {
	informers, err := state.NewInformers(mgr)
	if err != nil {
		return err
	}
	rules := policy.New(options.Configuration)
	acts := rules.Mode != v1alpha1.ModeObserve
	rules.Rehearses = acts
	cluster := &state.Cluster{Live: live, View: informers, Clock: clock.RealClock{}, Policy: rules, Elected: mgr.Elected()}
	shared := Shared{Cluster: cluster, Events: recorder, Namespace: options.Namespace}
	if options.Cloud != nil {
		shared.Groups = capacity.New(options.Cloud, rules, informers.Poke)
		informers.Cloud, err = shared.Groups.View, mgr.Add(shared.Groups)
	}
	if acts {
		shared.Scope = scope.NewKeeper(cluster, mgr.GetCache(), options.Webhook.Name, options.Namespace)
		err = errors.Join(err, mgr.Add(shared.Scope), mgr.AddReadyzCheck("registration", shared.Scope.Settled))
	}
	set, wiringErr := New(ctx, shared)
	if err = errors.Join(err, wiringErr); err != nil {
		return err
	}
	err = errors.Join(mgr.Add(onEveryReplica{set.Loop, informers}), mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("cache", func(*http.Request) error {
		if !cluster.Ready() {
			return errors.New("the cluster has not been read yet")
		}
		return nil
	}))
	if err != nil || !acts {
		return err
	}
	server := mgr.GetWebhookServer()
	server.Register(install.PodPath, &webhook.Admission{Handler: metrics.TimeWebhook("pods", set.Pods)})
	server.Register(install.AnnotationPath, &webhook.Admission{Handler: metrics.TimeWebhook("annotations", set.Annotations)})
	server.Register(install.EvictionPath, onlyWith(cluster.Secret, &webhook.Admission{Handler: metrics.TimeWebhook("evictions", set.Evictions)}))
	return errors.Join(mgr.AddReadyzCheck("webhook", server.StartedChecker()), set.Remediation.Register(mgr))
}

// onEveryReplica has the manager run a Loop, leader or not.
type onEveryReplica struct {
	loop      *Loop
	informers *state.Informers
}

func (onEveryReplica) NeedLeaderElection() bool { return false }

func (r onEveryReplica) Start(ctx context.Context) error {
	r.loop.run(ctx, r.informers.Changed())
	return nil
}

// newRecorder writes core events. The newer API folds events of one reason into a series, which would hide all steps but the first.
func newRecorder(cluster *rest.Config, scheme *runtime.Scheme, notifiers []events.Notifier) (*events.Recorder, func(), error) {
	clients, err := kubernetes.NewForConfig(cluster)
	if err != nil {
		return nil, nil, err
	}
	broadcaster := record.NewBroadcaster(record.WithCorrelatorOptions(eventCorrelation()))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: clients.CoreV1().Events("")})
	return events.New(broadcaster.NewRecorder(scheme, corev1.EventSource{Component: "elbowroom"}), notifiers...), broadcaster.Shutdown, nil
}

// eventCorrelation lets a long repair be told in full. The defaults would fold its steps into one event from the tenth on, and drop its outcome.
func eventCorrelation() record.CorrelatorOptions {
	return record.CorrelatorOptions{BurstSize: 100, QPS: 0.1, MaxEvents: 1000}
}
