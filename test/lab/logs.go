package lab

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ServeLog stands in for a node's kubelet: whoever asks the API server for the log of a pod on that node gets that of the process.
func (c *Cluster) ServeLog(ctx context.Context, nodeName string, process *Process) error {
	server := httptest.NewTLSServer(http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(response, process.Log()) // The caller may have gone.
	}))
	context.AfterFunc(c.running, server.Close)
	address := server.Listener.Addr().(*net.TCPAddr) //nolint:errcheck,forcetypeassert // a TCP listener has a TCP address
	if err := c.route(address.String(), address.String()); err != nil {
		return err
	}
	var node corev1.Node
	if err := c.Client.Get(ctx, client.ObjectKey{Name: nodeName}, &node); err != nil {
		return err
	}
	patch := client.MergeFrom(node.DeepCopy())
	if kubelet := (corev1.NodeAddress{Type: corev1.NodeExternalDNS, Address: loopback}); !slices.Contains(node.Status.Addresses, kubelet) {
		node.Status.Addresses = append(node.Status.Addresses, kubelet)
	}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(address.Port) //nolint:gosec // a port fits
	return c.Client.Status().Patch(ctx, &node, patch)
}
