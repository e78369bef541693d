// Package imports holds the tests on the import graph: each package keeps to its place, the core stays pure,
// the plugin stays free of cloud SDKs, and the module stays installable.
package imports
