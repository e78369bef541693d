// Command elbowroom explains stuck and badly placed pods. Installed as
// kubectl-elbowroom, it is a kubectl plugin.
package main

import (
	"context"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the auth providers that kubectl knows
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/internal/cli"
)

func main() {
	// The libraries return what they log, and their logs would reach the terminal unescaped.
	klog.SetLogger(logr.Discard())
	log.SetLogger(logr.Discard())
	os.Exit(cli.Run(context.Background(), os.Args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
