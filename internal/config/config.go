// Package config reads and checks the configuration file.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	goyaml "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/policy"
)

// Default is the configuration that an empty file gives.
func Default() v1alpha1.Configuration {
	return v1alpha1.Configuration{
		Mode:            v1alpha1.ModeAnnotated,
		SettleTime:      metav1.Duration{Duration: time.Minute},
		AllowRequests:   true,
		KarpenterLeases: v1alpha1.LeasesAuto,
		Surge:           v1alpha1.SurgeConfiguration{Workloads: v1alpha1.SurgeAnnotated, MaxWait: metav1.Duration{Duration: 5 * time.Minute}},
		Capacity: v1alpha1.CapacityConfiguration{
			MaxAddedPools:    5,
			MaxNodesPerPool:  10,
			UnusedTime:       metav1.Duration{Duration: 30 * time.Minute},
			PlaceholderImage: "registry.k8s.io/pause:3.10",
		},
		Limits: v1alpha1.LimitConfiguration{
			ConcurrentRepairs: 5,
			MovesPerHour:      120,
			MaxDomains:        10,
			MoveTimeout:       metav1.Duration{Duration: 10 * time.Minute},
		},
	}
}

// Load reads a YAML or JSON file. An empty name gives the defaults.
func Load(name string) (v1alpha1.Configuration, error) {
	if name == "" {
		return Default(), nil
	}
	data, err := os.ReadFile(name) //nolint:gosec // the user names the file
	if err != nil {
		return v1alpha1.Configuration{}, fmt.Errorf("reading the configuration: %w", err)
	}
	config, err := Parse(data)
	if err != nil {
		return config, fmt.Errorf("configuration %s: %w", name, err)
	}
	return config, nil
}

// Parse lays a file's settings over the defaults.
func Parse(data []byte) (v1alpha1.Configuration, error) {
	config := Default()
	document, err := soleDocument(data)
	if err != nil || document == nil {
		return config, err
	}
	if err := checkDurations(document); err != nil {
		return config, err
	}
	// Keys are case-sensitive, so that a misspelt one is an error and not a setting that silently applies.
	unknown, err := kjson.UnmarshalStrict(document, &config)
	if err != nil {
		return config, err
	}
	return config, errors.Join(append(unknown, validate(&config)...)...)
}

// soleDocument converts the file to JSON. A second document would otherwise be dropped unseen.
func soleDocument(data []byte) ([]byte, error) {
	text := transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(transform.Nop))
	var sole []byte
	for decoder := goyaml.NewDecoder(text); ; {
		var document goyaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return sole, nil
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) == 0 || document.Content[0].Tag == "!!null" {
			continue
		}
		if sole != nil {
			return nil, fmt.Errorf("line %d: a second YAML document; the configuration is one", document.Line)
		}
		encoded, err := goyaml.Marshal(&document)
		if err != nil {
			return nil, err
		}
		if sole, err = yaml.YAMLToJSONStrict(encoded); err != nil {
			return nil, err
		}
	}
}

// checkDurations names the key of a bad duration, which metav1.Duration's own error does not.
func checkDurations(document []byte) error {
	var written struct {
		SettleTime *string `json:"settleTime"`
		Limits     struct {
			MoveTimeout *string `json:"moveTimeout"`
			CanaryTime  *string `json:"canaryTime"`
		} `json:"limits"`
		Surge struct {
			MaxWait *string `json:"maxWait"`
		} `json:"surge"`
		Capacity struct {
			UnusedTime *string `json:"unusedTime"`
		} `json:"capacity"`
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(document, &written); err != nil {
		return fmt.Errorf("%w (a duration needs a unit, as in 60s)", err)
	}
	check := func(key string, text *string) error {
		if text == nil {
			return nil
		}
		if _, err := time.ParseDuration(*text); err != nil {
			return fmt.Errorf("%s: %q is not a duration such as 60s or 10m", key, *text)
		}
		return nil
	}
	return errors.Join(check("settleTime", written.SettleTime), check("limits.moveTimeout", written.Limits.MoveTimeout),
		check("limits.canaryTime", written.Limits.CanaryTime), check("capacity.unusedTime", written.Capacity.UnusedTime), check("surge.maxWait", written.Surge.MaxWait))
}

func validate(c *v1alpha1.Configuration) []error {
	var faults []error
	require := func(ok bool, key, problem string) {
		if !ok {
			faults = append(faults, fmt.Errorf("%s: %s", key, problem))
		}
	}
	namespaces := func(key string, patterns []string) {
		for _, pattern := range patterns {
			_, ok := policy.NamespaceRegexp(pattern)
			require(ok, key, fmt.Sprintf(`%q can match no namespace: write a name of lower-case letters, digits and "-", or a glob such as "team-*"`, pattern))
		}
	}
	modes := []v1alpha1.Mode{v1alpha1.ModeObserve, v1alpha1.ModeAnnotated, v1alpha1.ModeAll}
	require(slices.Contains(modes, c.Mode), "mode", fmt.Sprintf("%q is not one of observe, annotated and all", c.Mode))
	leases := []v1alpha1.Leases{v1alpha1.LeasesAuto, v1alpha1.LeasesAlways, v1alpha1.LeasesNever}
	require(slices.Contains(leases, c.KarpenterLeases), "karpenterLeases", fmt.Sprintf("%q is not one of auto, always and never", c.KarpenterLeases))
	surging := []v1alpha1.SurgeWorkloads{v1alpha1.SurgeAnnotated, v1alpha1.SurgeAtRisk, v1alpha1.SurgeAll}
	require(slices.Contains(surging, c.Surge.Workloads), "surge.workloads", fmt.Sprintf("%q is not one of annotated, atRisk and all", c.Surge.Workloads))
	require(c.Surge.MaxWait.Duration > 0, "surge.maxWait", "must be positive")
	require(c.SettleTime.Duration >= 0, "settleTime", "must not be negative")
	require(c.Limits.ConcurrentRepairs > 0, "limits.concurrentRepairs", "must be at least 1")
	require(c.Limits.MovesPerHour > 0, "limits.movesPerHour", "must be at least 1")
	require(c.Limits.MaxDomains > 1, "limits.maxDomains", "must be at least 2")
	require(c.Limits.MoveTimeout.Duration > 0, "limits.moveTimeout", "must be positive")
	require(c.Limits.CanaryTime == nil || c.Limits.CanaryTime.Duration >= 0, "limits.canaryTime", "must not be negative")
	require(c.Capacity.PlaceholderImage != "", "capacity.placeholderImage", "must not be empty")
	require(c.Capacity.MaxHourlyPrice >= 0, "capacity.maxHourlyPrice", "must not be negative")
	require(c.Capacity.MaxAddedPools >= 0, "capacity.maxAddedPools", "must not be negative")
	require(c.Capacity.MaxNodesPerPool > 0, "capacity.maxNodesPerPool", "must be at least 1")
	require(c.Capacity.LimitRaisePercent >= 0, "capacity.limitRaisePercent", "must not be negative")
	require(c.Capacity.UnusedTime.Duration > 0, "capacity.unusedTime", "must be positive")
	aws, azure := c.Capacity.AWS, c.Capacity.Azure
	require(aws == nil || azure == nil, "capacity", "set aws or azure, not both")
	require(aws == nil || aws.Region != "" && aws.Cluster != "", "capacity.aws", "needs region and cluster")
	require(azure == nil || azure.SubscriptionID != "" && azure.ResourceGroup != "" && azure.Cluster != "", "capacity.azure", "needs subscriptionID, resourceGroup and cluster")
	require(len(c.Capacity.SourceGroups) == 0 || aws != nil || azure != nil, "capacity.sourceGroups", "needs capacity.aws or capacity.azure")
	namespaces("excludedNamespaces", c.ExcludedNamespaces)
	namespaces("daemonSets.namespaces", c.DaemonSets.Namespaces)
	for _, pattern := range c.Capacity.InstanceTypes {
		_, err := path.Match(pattern, "")
		require(err == nil && pattern != "" && !strings.ContainsAny(pattern, ", "), "capacity.instanceTypes", fmt.Sprintf("%q is neither a name nor a glob", pattern))
	}
	if _, err := policy.ParseSpread(c.DefaultSpread); err != nil {
		faults = append(faults, fmt.Errorf("defaultSpread: %w", err))
	}
	return faults
}
