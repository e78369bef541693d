package clusterautoscaler

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/yaml"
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

// parseStatus reads the YAML of version 1.30 and later, or else the text of earlier ones. It gives each named group once, in order.
func parseStatus(text string) status {
	var s status
	if err := yaml.Unmarshal([]byte(text), &s); err != nil || len(s.NodeGroups) == 0 {
		s = parseText(text)
	}
	s.NodeGroups = slices.DeleteFunc(s.NodeGroups, func(g group) bool { return g.Name == "" })
	slices.SortStableFunc(s.NodeGroups, func(a, b group) int { return cmp.Compare(a.Name, b.Name) })
	s.NodeGroups = slices.CompactFunc(s.NodeGroups, func(a, b group) bool { return a.Name == b.Name })
	return s
}

func parseText(text string) status {
	var s status
	var current *group
	// The lines with times belong to the condition above them.
	condition := ""
	for line := range strings.Lines(text) {
		field, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		value = strings.TrimSpace(value)
		word, _, _ := strings.Cut(value, " ")
		if !strings.HasPrefix(field, "Last") {
			condition = field
		}
		switch {
		case field == "Name":
			s.NodeGroups = append(s.NodeGroups, group{Name: value})
			current = &s.NodeGroups[len(s.NodeGroups)-1]
		case current == nil:
			if field == "Health" {
				s.ClusterWide.Health.Status = word
			}
		case field == "Health":
			current.Health.Status = word
			counts := map[string]int{}
			for _, match := range textCount.FindAllStringSubmatch(value, -1) {
				counts[match[1]], _ = strconv.Atoi(match[2])
			}
			current.Health.NodeCounts.Registered.Total = counts["registered"]
			current.Health.Target, current.Health.MaxSize = counts["cloudProviderTarget"], counts["maxSize"]
		case field == "ScaleUp":
			current.ScaleUp.Status = word
		case field == "LastTransitionTime" && condition == "ScaleUp":
			current.ScaleUp.Since = value
		}
	}
	return s
}

// parseTime reads RFC 3339, or a time as Go prints it, which is what the text form and the annotation hold. It is zero for anything else.
func parseTime(text string) time.Time {
	text, _, _ = strings.Cut(text, " m=")
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05.999999999 -0700 MST"} {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed
		}
	}
	return time.Time{}
}
