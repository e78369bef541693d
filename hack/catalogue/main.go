// Command catalogue writes the catalogue of EC2 instance types, providers/instancetype/ec2.csv, to standard output.
// Its argument is a checkout of github.com/aws/karpenter-provider-aws, whose authors generate these figures from AWS's APIs.
package main

import (
	"errors"
	"fmt"
	"os"
)

func main() {
	err := errors.New("usage: catalogue CHECKOUT")
	if len(os.Args) == 2 {
		err = write(os.Stdout, os.DirFS(os.Args[1]))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "catalogue:", err)
		os.Exit(1)
	}
}
