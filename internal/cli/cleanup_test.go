package cli

import (
	"context"
	"errors"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

func TestCleanup(t *testing.T) {
	newHarness(t).run("cleanup", "--yes").want(0, "when the controller is gone", "Nothing is left to undo")
	newHarness(t).run("cleanup", "--yes", "-n", "shop").want(2, "whole cluster")

	for answer, code := range map[string]int{"": 1, "y\n": 2} {
		h := newHarness(t)
		h.stdin = answer
		h.api.WithInterceptorFuncs(interceptor.Funcs{
			List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
				return errors.New("denied")
			},
		})
		h.run("cleanup").want(code, "never-dialled.invalid? [y/N]", "!Nothing is left")
	}
}
