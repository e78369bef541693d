// Package version says which build of Elbowroom this is.
package version

import "runtime/debug"

// Version is set by the release build, with -ldflags "-X .../internal/version.Version=v1.2.3".
var Version string

// String gives Version, or else the module version that the go command recorded.
func String() string {
	if Version != "" {
		return Version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
