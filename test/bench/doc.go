// Package bench measures the built programs on large clusters, saved and live. `make bench` runs it, on Linux.
package bench
