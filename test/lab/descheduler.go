package lab

import (
	"context"
	"crypto/rand"
)

var deschedulerRecipe = recipe{name: "descheduler", pkg: "sigs.k8s.io/descheduler/cmd/descheduler"}

// DeschedulerCommand gives the program and the arguments that run descheduler
// as an administrator, under a policy. It listens on no port.
func (c *Cluster) DeschedulerCommand(ctx context.Context, policy string) (program string, args []string, err error) {
	if program, err = deschedulerRecipe.alone(ctx, c.opts.Progress); err != nil {
		return "", nil, err
	}
	file := "descheduler-" + rand.Text()[:8]
	if err := c.writeFile(file, []byte("apiVersion: descheduler/v1alpha2\nkind: DeschedulerPolicy\n"+policy)); err != nil {
		return "", nil, err
	}
	kubeconfig, err := c.KubeconfigFor(deschedulerRecipe.name, superusers)
	return program, []string{"--client-connection-kubeconfig=" + kubeconfig, "--policy-config-file=" + c.path(file), "--secure-port=0"}, err
}
