// Package azurefake is a stateful stand-in for Azure Resource Manager and its token endpoint, over HTTPS on loopback.
// It holds one AKS cluster. It shares no types with the SDK, so that it checks what is on the wire.
// Zones in its API are as in the node label, such as eastus-1.
package azurefake

import (
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
)

// Region is the cluster's, and the others are the values of its nodes' zone label.
const (
	Region = "eastus"
	Zone1  = Region + "-1"
	Zone2  = Region + "-2"
	Zone3  = Region + "-3"
	NoZone = "0"
)

const (
	subscription  = "00000000-0000-0000-0000-000000000001"
	resourceGroup = "Lab"
	cluster       = "lab"
	subscriptions = "/subscriptions/" + subscription
	clusterID     = subscriptions + "/resourceGroups/" + resourceGroup + "/providers/Microsoft.ContainerService/managedClusters/" + cluster
)

// Server is a running stand-in. Its methods may be called from several goroutines.
type Server struct {
	https *httptest.Server
	dir   string

	mu    sync.Mutex
	skus  []SKU
	pools map[string]*agentPool
	quota int
	// serial makes ETags and the digits in the names of scale sets.
	serial                     int
	creationTime, deletionTime time.Duration
	shortages                  map[spotPool]Stage
	busy                       bool
	denied                     map[string]bool
	faults                     map[string][]Fault
	hooks                      map[string]func()
	calls                      []Call
}

// Start gives a stand-in with no SKUs and no pools, a spot quota of 1000 vCPUs, and operations that take no time.
func Start() (*Server, error) {
	dir, err := os.MkdirTemp("", "azurefake")
	if err != nil {
		return nil, err
	}
	s := &Server{
		dir: dir, quota: 1000, pools: map[string]*agentPool{}, shortages: map[spotPool]Stage{},
		denied: map[string]bool{}, faults: map[string][]Fault{}, hooks: map[string]func(){},
	}
	s.https = httptest.NewUnstartedServer(s.routes())
	s.https.StartTLS()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.https.Certificate().Raw})
	err = errors.Join(os.WriteFile(s.certificateFile(), certificate, 0o600), os.WriteFile(s.assertionFile(), []byte(assertion), 0o600))
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close stops it and removes its files.
func (s *Server) Close() {
	s.https.Close()
	_ = os.RemoveAll(s.dir)
}

func (s *Server) certificateFile() string { return filepath.Join(s.dir, "certificate.pem") }
func (s *Server) assertionFile() string   { return filepath.Join(s.dir, "token") }

// Env is what to append to a client's environment, as KEY=value. Go reads SSL_CERT_FILE on Linux, but not on macOS.
// The stand-in is also made the proxy, which Go uses for every host but loopback: a request for any other host
// is refused here, and logged as Stray.
func (s *Server) Env() []string {
	return []string{
		"AZURE_AUTHORITY_HOST=" + s.https.URL + "/",
		"AZURE_TENANT_ID=" + tenant,
		"AZURE_CLIENT_ID=" + client,
		"AZURE_FEDERATED_TOKEN_FILE=" + s.assertionFile(),
		"AZURE_REGIONAL_AUTHORITY_NAME=", "MSAL_FORCE_REGION=",
		"SSL_CERT_FILE=" + s.certificateFile(), "SSL_CERT_DIR=" + s.dir,
		"HTTPS_PROXY=" + s.https.URL, "HTTP_PROXY=" + s.https.URL, "NO_PROXY=", "no_proxy=",
	}
}

// Configuration points at the stand-in's cluster.
func (s *Server) Configuration() *v1alpha1.AzureConfiguration {
	return &v1alpha1.AzureConfiguration{SubscriptionID: subscription, ResourceGroup: resourceGroup, Cluster: cluster, Endpoint: s.https.URL}
}

// locked runs with the state up to date.
func (s *Server) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finishOperations()
	do()
}
