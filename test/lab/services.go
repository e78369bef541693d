package lab

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	egressFile = "egress.yaml"
	// The name is relative for the API server, like etcd's.
	servicesSocket = "services"
)

// egress sends what the API server has for a Service, a pod or a node to the
// lab's proxy, so that it never dials an address that is not loopback.
const egress = `
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection:
    proxyProtocol: HTTPConnect
    transport: {uds: {udsName: ` + servicesSocket + `}}
`

// FreeAddress gives a loopback host:port that nothing listens on just now.
func FreeAddress() (string, error) {
	port, err := freePort()
	return net.JoinHostPort(loopback, port), err
}

// Route stands in for kube-proxy: the API server's new connections to a port of
// a Service, such as its calls to a webhook, go to that port of loopback which
// address names. Without a route they fail at once.
func (c *Cluster) Route(ctx context.Context, namespace, name string, port int, address string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil || host != loopback {
		return fmt.Errorf("routing Service %s/%s: %q is not a port of %s", namespace, name, address, loopback)
	}
	service, err := c.Clientset.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("routing Service %s/%s: %w", namespace, name, err)
	}
	return c.route(net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(port)), address)
}

// CutConnections ends those that the API server has to any Service, which it would otherwise keep using whatever the routes are.
func (c *Cluster) CutConnections() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, caller := range c.tunnels {
		_ = caller.Close()
	}
	c.tunnels = nil
}

func (c *Cluster) route(from, to string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.routes == nil {
		// A socket's path must be short, so only a cluster that needs it depends on that.
		if err := c.proxyServices(); err != nil {
			return err
		}
		c.routes = map[string]string{}
	}
	c.routes[from] = to
	return nil
}

func (c *Cluster) proxyServices() error {
	listener, err := net.Listen("unix", c.path(servicesSocket))
	if err != nil {
		return fmt.Errorf("starting the proxy for Services: %w", err)
	}
	context.AfterFunc(c.running, func() { _ = listener.Close() })
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go c.tunnel(caller)
		}
	}()
	return nil
}

// tunnel serves one CONNECT. Its only answer to a failure is to hang up.
func (c *Cluster) tunnel(caller net.Conn) {
	defer func() { _ = caller.Close() }()
	incoming := bufio.NewReader(caller)
	request, err := http.ReadRequest(incoming)
	if err != nil {
		return
	}
	c.mu.Lock()
	address, routed := c.routes[request.RequestURI]
	c.tunnels = append(c.tunnels, caller)
	c.mu.Unlock()
	if !routed {
		return
	}
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	_, _ = io.WriteString(caller, "HTTP/1.1 200 OK\r\n\r\n") // The copies notice a caller that has gone.
	go func() {
		_, _ = io.Copy(server, incoming)
		_ = server.Close()
	}()
	_, _ = io.Copy(caller, server)
}
