package lab

import (
	"context"
	"fmt"
	"net"
	"strings"
)

const loopback = "127.0.0.1"

// server is a program that listens on one port.
type server struct {
	program string
	env     []string
	args    func(port string) ([]string, error)
	// probe returns nil once the program is ready.
	probe func(ctx context.Context, port string) error
}

// serve starts a server on a free port, and waits until it is ready. Someone
// else may take the port before the server binds it; then it tries another.
func (c *Cluster) serve(ctx context.Context, s server, pickPort func() (string, error)) error {
	const attempts = 5
	for attempt := 1; ; attempt++ {
		port, err := pickPort()
		if err != nil {
			return err
		}
		args, err := s.args(port)
		if err != nil {
			return err
		}
		p, err := c.runProgram(s.program, s.env, args...)
		if err != nil {
			return err
		}
		err = c.await(ctx, s.program+" to be ready", func(ctx context.Context) error { return s.probe(ctx, port) })
		if err == nil || attempt == attempts || !strings.Contains(p.Log(), "address already in use") {
			return err
		}
		p.Kill()
		c.setVital(p, false)
	}
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return "", fmt.Errorf("finding a free port: %w", err)
	}
	if err := listener.Close(); err != nil {
		return "", err
	}
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, err
}
