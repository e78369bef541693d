package config_test

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/config"
)

func TestSettingsAreReadAsPeopleSaveThem(t *testing.T) {
	const text = "# ours\nmode: all\nsettleTime: 5s\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	for name, file := range map[string]string{
		"YAML":         text,
		"JSON":         `{"mode": "all", "settleTime": "5s"}`,
		"Windows":      "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"PowerShell":   utf16,
		"separators":   "---\n" + text + "---\n",
		"empty blocks": text + "limits:\ndaemonSets:\n  namespaces:\n",
	} {
		got, err := config.Parse([]byte(file))
		if err != nil || got.Mode != v1alpha1.ModeAll || got.SettleTime.Duration != 5*time.Second || got.Limits != config.Default().Limits {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestAMistakeIsNamed(t *testing.T) {
	for file, want := range map[string]string{
		"mod: all":                              `"mod"`,
		"Mode: all":                             `"Mode"`,
		"limits: {movesPerDay: 1}":              `"limits.movesPerDay"`,
		"mode: everything":                      `mode: "everything"`,
		"mode: all\nmode: observe":              `"mode" already`,
		"settleTime: 60":                        "settleTime",
		"limits: {moveTimeout: soon}":           `limits.moveTimeout: "soon"`,
		"limits: {concurrentRepairs: 0}":        "limits.concurrentRepairs",
		"defaultSpread: zone=x":                 `defaultSpread: "zone=x"`,
		`excludedNamespaces: ["a, b"]`:          `excludedNamespaces: "a, b"`,
		"daemonSets: {namespaces: logs}":        "daemonSets.namespaces",
		"mode: all\n---\nmode: observe\n":       "second YAML document",
		"excludedNamespaces: [Kube-System]":     `excludedNamespaces: "Kube-System" can match no namespace`,
		`daemonSets: {namespaces: ["kube-.*"]}`: `daemonSets.namespaces: "kube-.*" can match no namespace`,
		"limits: {maxDomains: 1}":               "limits.maxDomains",
		"mode: [":                               "line 1",
		"karpenterLeases: sometimes":            `karpenterLeases: "sometimes"`,
	} {
		if _, err := config.Parse([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %s", file, err, want)
		}
	}
}
