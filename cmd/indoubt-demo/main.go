// Command indoubt-demo is indoubt on top of a sandbox in which jobs have really lost their acknowledgements.
package main

import (
	"os"

	"github.com/indoubt/indoubt/cmd/internal/demo"
)

func main() { os.Exit(demo.Main()) }
