package imports

import (
	"encoding/json"
	"testing"
)

var cloudSDKs = []string{"github.com/aws", "github.com/Azure", "github.com/AzureAD", "cloud.google.com", "google.golang.org/api"}

func TestThePluginLinksNoCloudSDK(t *testing.T) {
	const plugin = module + "cmd/elbowroom"
	sdk := func(p pkg) bool {
		// A terminal library, which kubectl's packages use on Windows.
		return under(p.ImportPath, cloudSDKs...) && !under(p.ImportPath, "github.com/Azure/go-ansiterm")
	}
	if chain := load(t, plugin).chain(plugin, sdk); chain != "" {
		t.Errorf("the plugin links a cloud SDK:\n\t%s", chain)
	}
}

// `go install` refuses a module that has either.
func TestTheModuleHasNoReplaceOrExclude(t *testing.T) {
	var file struct{ Replace, Exclude []json.RawMessage }
	if err := json.Unmarshal(goCommand(t, "mod", "edit", "-json"), &file); err != nil {
		t.Fatal(err)
	}
	if len(file.Replace)+len(file.Exclude) > 0 {
		t.Errorf("go.mod replaces %s and excludes %s", file.Replace, file.Exclude)
	}
}
