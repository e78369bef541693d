package clusterautoscaler

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

const (
	annotationLastUpdated = "cluster-autoscaler.kubernetes.io/last-updated"
	// lastUpdatedLayout is how Go prints a time, which is what the annotation holds.
	lastUpdatedLayout = "2006-01-02 15:04:05.999999999 -0700 MST"
)

// status is the part of cluster-autoscaler's status ConfigMap that is read.
type status struct {
	ClusterWide struct {
		Health struct {
			Status string `json:"status"`
		} `json:"health"`
	} `json:"clusterWide"`
	NodeGroups []group `json:"nodeGroups"`
}

type group struct {
	Name   string `json:"name"`
	Health struct {
		Status     string `json:"status"`
		NodeCounts struct {
			Registered struct {
				Total int `json:"total"`
			} `json:"registered"`
		} `json:"nodeCounts"`
		Target  int `json:"cloudProviderTarget"`
		MaxSize int `json:"maxSize"`
	} `json:"health"`
	ScaleUp struct {
		Status      string `json:"status"`
		Since       string `json:"lastTransitionTime"`
		BackoffInfo struct {
			ErrorCode    string `json:"errorCode"`
			ErrorMessage string `json:"errorMessage"`
		} `json:"backoffInfo"`
	} `json:"scaleUp"`
}

var textCount = regexp.MustCompile(`\b(registered|cloudProviderTarget|maxSize)=(\d{1,9})`)

// parseStatus reads the YAML of version 1.30 and later, or else the text of earlier ones.
func parseStatus(text string) status {
	var s status
	if err := yaml.Unmarshal([]byte(text), &s); err == nil && len(s.NodeGroups) > 0 {
		return s
	}
	s = status{}
	var current *group
	for line := range strings.Lines(text) {
		field, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		value = strings.TrimSpace(value)
		word, _, _ := strings.Cut(value, " ")
		switch {
		case field == "Name":
			s.NodeGroups = append(s.NodeGroups, group{Name: value})
			current = &s.NodeGroups[len(s.NodeGroups)-1]
		case field == "Health" && current == nil:
			s.ClusterWide.Health.Status = word
		case field == "Health":
			current.Health.Status = word
			counts := map[string]int{}
			for _, match := range textCount.FindAllStringSubmatch(value, -1) {
				counts[match[1]], _ = strconv.Atoi(match[2])
			}
			current.Health.NodeCounts.Registered.Total = counts["registered"]
			current.Health.Target, current.Health.MaxSize = counts["cloudProviderTarget"], counts["maxSize"]
		case field == "ScaleUp" && current != nil:
			current.ScaleUp.Status = word
		}
	}
	return s
}

// lastUpdated gives when the status was written, where it says.
func lastUpdated(configMap *corev1.ConfigMap) (time.Time, bool) {
	text, _, _ := strings.Cut(configMap.Annotations[annotationLastUpdated], " m=")
	updated, err := time.Parse(lastUpdatedLayout, text)
	return updated, err == nil
}
