package kill

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// smallDisk is a file system that can really be filled. Mounting one takes root, on Linux.
type smallDisk struct{ dir string }

func mountSmallDisk(dir string) (*smallDisk, error) {
	if output, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=400m,mode=700", "tmpfs", dir).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("mount: %w: %s", err, output)
	}
	return &smallDisk{dir}, nil
}

func (d *smallDisk) ballast() string { return filepath.Join(d.dir, "ballast") }

func (d *smallDisk) fill() error {
	file, err := os.Create(d.ballast())
	if err != nil {
		return err
	}
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if errors.Is(err, syscall.ENOSPC) {
		return nil
	}
	return err
}

func (d *smallDisk) free() error { return os.Remove(d.ballast()) }

func (d *smallDisk) unmount() { _ = exec.Command("umount", d.dir).Run() }
