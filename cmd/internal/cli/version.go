package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/indoubt/indoubt/adapters/store"
)

// Version is set by a release build, with -ldflags -X. Without it, the Go toolchain's record of the module serves.
var Version string

func version() string {
	var recorded string
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version
	}
	return cmp.Or(Version, recorded, "(devel)")
}

func (v *invocation) version() *cobra.Command {
	return &cobra.Command{
		Use:         "version",
		Short:       "Print the version",
		Example:     "  indoubt version",
		Args:        cobra.NoArgs,
		Annotations: map[string]string{remoteOK: ""},
		RunE: func(*cobra.Command, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			facts := map[string]any{"version": version(), "go": runtime.Version(), "platform": platform, "store_format": store.Format}
			return v.done(facts, "indoubt %s (%s, %s, store format %d)", version(), runtime.Version(), platform, store.Format)
		},
	}
}
