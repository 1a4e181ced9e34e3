package assets

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/flakekit/flakekit/internal/run/cachedir"
)

const installTimeout = 10 * time.Minute

// An installer fills the empty folder stage, and returns the folder below it
// that holds the programs.
type installer func(ctx context.Context, stage string) (string, error)

// install puts a set into flakekit's cache, or says why each source failed.
func install(ctx context.Context, progress io.Writer) (Set, []error) {
	store, err := cacheStore()
	if err != nil {
		return Set{}, []error{err}
	}
	staging, unlock, err := lockStore(ctx, store)
	if err != nil {
		return Set{}, []error{err}
	}
	defer unlock()
	// Another process may have done it while we waited for the lock.
	if set, err := newestIn(ctx, store, "flakekit's cache"); err == nil {
		return set, nil
	}
	var failures []error
	for _, source := range []struct {
		name    string
		install installer
	}{{"conda-forge", fromConda}, {"the envtest release", fromRelease}} {
		fmt.Fprintf(progress, "installing kube-apiserver and etcd from %s\n", source.name)
		set, err := stageAndPublish(ctx, staging, store, source.name, source.install)
		if err == nil {
			return set, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", source.name, err))
		if ctx.Err() != nil {
			break
		}
	}
	return Set{}, failures
}

// lockStore returns an empty folder in a store, which unlock removes.
func lockStore(ctx context.Context, store string) (staging string, unlock func(), err error) {
	lock, staging := flock.New(filepath.Join(store, ".lock")), filepath.Join(store, ".staging")
	err = os.MkdirAll(store, 0o755)
	if err == nil {
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err == nil {
		_ = os.RemoveAll(staging) // We hold the lock, so whatever is there was left by an interrupted install.
		err = os.MkdirAll(staging, 0o755)
	}
	if err != nil {
		_ = lock.Close()
		return "", nil, fmt.Errorf("installing: %w (%s moves the cache)", err, cachedir.Variable)
	}
	return staging, func() {
		_ = os.RemoveAll(staging)
		_ = lock.Close()
	}, nil
}

// stageAndPublish makes a set visible by one rename, after it has been seen to
// work, so that no reader meets half of one.
func stageAndPublish(ctx context.Context, staging, store, source string, fill installer) (Set, error) {
	ctx, cancel := context.WithTimeout(ctx, installTimeout)
	defer cancel()
	// A fresh name, because the child of a killed installer may still be writing.
	stage, err := os.MkdirTemp(staging, "")
	if err != nil {
		return Set{}, err
	}
	dir, err := fill(ctx, stage)
	if err != nil {
		return Set{}, err
	}
	set, err := verify(ctx, dir, source)
	if err != nil {
		return Set{}, err
	}
	set.Dir = filepath.Join(store, filepath.Base(set.Version)+platform)
	// Anything under that name has just failed verification.
	if err := os.RemoveAll(set.Dir); err != nil {
		return Set{}, err
	}
	return set, os.Rename(dir, set.Dir)
}

// condaInstall returns the folder that has the programs of some packages. micromamba verifies their checksums.
func condaInstall(ctx context.Context, stage string, args ...string) (string, error) {
	micromamba, err := exec.LookPath("micromamba")
	if err != nil {
		return "", errors.New("micromamba is not on PATH")
	}
	prefix := filepath.Join(stage, "env")
	cmd := exec.CommandContext(ctx, micromamba, append([]string{"create", "--yes", "--quiet",
		"--root-prefix", filepath.Join(stage, "root"), "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge"}, args...)...)
	cmd.WaitDelay = time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("micromamba: %w\n%s", err, bytes.TrimSpace(out))
	}
	return filepath.Join(prefix, "bin"), nil
}

func fromConda(ctx context.Context, stage string) (string, error) {
	programs, err := condaInstall(ctx, stage, "kubernetes-server", "etcd")
	if err != nil {
		return "", err
	}
	// The packages come to 500 MB, of which envtest needs a quarter.
	dir := filepath.Join(stage, "bin")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	for _, name := range []string{program(apiServer), program(etcd)} {
		if err := os.Rename(filepath.Join(programs, name), filepath.Join(dir, name)); err != nil {
			return "", err
		}
	}
	return dir, nil
}
