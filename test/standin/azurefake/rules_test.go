package azurefake

import (
	"cmp"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// The provider never breaks most of these rules, so its tests cannot show that they are enforced.
func TestRules(t *testing.T) {
	const size = `"vmSize":"Standard_D4s_v5"`
	for name, test := range map[string]struct {
		method, pool, version, header, properties string
		status                                    int
		text                                      string
	}{
		"a new pool":           {properties: size, status: 201, text: `"count":1`},
		"an update":            {pool: "work", properties: size, status: 200, text: "Updating"},
		"a preview":            {version: "2026-08-02-preview", properties: size, status: 400, text: "InvalidApiVersion"},
		"no token":             {header: "Authorization: none", properties: size, status: 401},
		"a long name":          {pool: "thirteenchars", properties: size, status: 400, text: "at most 12"},
		"a dash":               {pool: "a-b", properties: size, status: 400, text: "lower-case"},
		"a duplicate":          {pool: "work", header: "If-None-Match: *", properties: size, status: 412},
		"a stale ETag":         {method: "DELETE", pool: "work", header: "If-Match: old", status: 412},
		"a busy pool":          {method: "DELETE", pool: "slow", status: 409, text: "OperationNotAllowed"},
		"another size":         {pool: "work", properties: `"vmSize":"Standard_E4s_v5"`, status: 400, text: "PropertyChangeNotAllowed"},
		"an unknown size":      {properties: `"vmSize":"Standard_Z1"`, status: 400, text: "VMSizeNotSupported"},
		"a zone's label":       {properties: size + `,"availabilityZones":["eastus-1"]`, status: 400, text: "AvailabilityZoneNotSupported"},
		"a reserved label":     {properties: size + `,"nodeLabels":{"kubernetes.azure.com/x":"y"}`, status: 400, text: "reserved"},
		"a slash in a tag":     {properties: size + `,"tags":{"a/b":"c"}`, status: 400, text: "InvalidTagName"},
		"an image version":     {properties: size + `,"nodeImageVersion":"x"`, status: 400, text: "rollback"},
		"a spot system pool":   {properties: size + `,"scaleSetPriority":"Spot","mode":"System"`, status: 400, text: "User mode"},
		"no minimum":           {properties: size + `,"enableAutoScaling":true,"maxCount":3`, status: 400, text: "minCount"},
		"an ephemeral OS disk": {properties: size + `,"osDiskType":"Ephemeral"`, status: 400, text: "Ephemeral"},
		"too many spot nodes":  {properties: size + `,"scaleSetPriority":"Spot","count":251`, status: 409, text: "quota"},
		"an unserved call":     {method: "POST", status: 404},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := Start()
			if err != nil {
				t.Fatal(err)
			}
			defer s.Close()
			s.AddSKUs(SKU{Name: "Standard_D4s_v5", CPUs: 4, MemoryGiB: 16, Zones: []string{Zone1}})
			if err := s.AddPool(Source{Name: "work", Size: "Standard_D4s_v5"}); err != nil {
				t.Fatal(err)
			}
			s.SetCreationTime(time.Hour)
			send(t, s, "", "slow", "", "", size)
			if status, body := send(t, s, test.method, test.pool, test.version, test.header, test.properties); status != test.status || !strings.Contains(body, test.text) {
				t.Errorf("got %d %s, want %d with %q", status, body, test.status, test.text)
			}
		})
	}
}

func send(t *testing.T, s *Server, method, pool, version, header, properties string) (status int, body string) {
	t.Helper()
	address := s.https.URL + clusterID + "/agentPools/" + cmp.Or(pool, "added") + "?api-version=" + cmp.Or(version, "2025-09-01")
	r, err := http.NewRequestWithContext(t.Context(), cmp.Or(method, "PUT"), address, strings.NewReader(`{"properties":{`+properties+`}}`))
	if err != nil {
		t.Fatal(err)
	}
	r.Header.Set("Authorization", "Bearer "+bearer)
	if name, value, found := strings.Cut(header, ": "); found {
		r.Header.Set(name, value)
	}
	response, err := s.https.Client().Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(data)
}
