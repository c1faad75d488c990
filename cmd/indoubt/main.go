// Command indoubt is a terminal console for jobs whose write may or may not have landed.
package main

import (
	"os"

	"github.com/indoubt/indoubt/cmd/internal/cli"
)

func main() { os.Exit(cli.Main()) }
