package assets

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/flakekit/flakekit/internal/cluster"
	"github.com/flakekit/flakekit/internal/run/cachedir"
)

// This file finds or installs kube-controller-manager, which envtest's releases lack.

const (
	manager = "kube-controller-manager"

	envReleases      = "FLAKEKIT_KUBERNETES_RELEASES"
	officialReleases = "https://dl.k8s.io/release"
)

// FindManager returns the path of a kube-controller-manager with the minor version of an API server, such as 1.34.3.
// It installs one if it must. Several processes may call it at once.
func FindManager(ctx context.Context, serverVersion string, progress io.Writer) (string, error) {
	wanted, err := version.ParseGeneric(serverVersion)
	if err != nil {
		return "", fmt.Errorf("reading kube-apiserver's version: %w", err)
	}
	if named := os.Getenv(cluster.ProgramVariable); named != "" {
		if err := verifyManager(ctx, named, wanted); err != nil {
			return "", fmt.Errorf("%w\nCorrect %s, or unset it and flakekit finds or installs that program", err, cluster.ProgramVariable)
		}
		return filepath.Abs(named)
	}
	root, err := cachedir.Root()
	if err != nil {
		return "", err
	}
	store := filepath.Join(root, "controllers")
	cached := filepath.Join(store, minorOf(wanted)+platform, program(manager))
	onPath, _ := exec.LookPath(manager)
	for _, path := range []string{filepath.Join(cmp.Or(os.Getenv(EnvDir), store), program(manager)), cached, onPath} {
		if path != "" && verifyManager(ctx, path, wanted) == nil {
			return filepath.Abs(path)
		}
	}
	if failures := installManager(ctx, cached, wanted, progress); failures != nil {
		return "", cmp.Or(ctx.Err(), fmt.Errorf("no %s %s to test with. Tried:\n%w\nPut micromamba on PATH, or set %s to that program. "+
			"Kubernetes releases it only for Linux: elsewhere, build it from a clone of kubernetes/kubernetes with make WHAT=cmd/%[1]s",
			manager, minorOf(wanted), errors.Join(failures...), cluster.ProgramVariable))
	}
	return cached, nil
}

func minorOf(v *version.Version) string { return fmt.Sprint(v.Major(), ".", v.Minor()) }

func verifyManager(ctx context.Context, path string, wanted *version.Version) error {
	text, err := VersionOf(ctx, path)
	if err != nil {
		return err
	}
	if own, err := version.ParseGeneric(text); err != nil || minorOf(own) != minorOf(wanted) {
		return fmt.Errorf("%s is version %s, and kube-apiserver %s", path, text, wanted)
	}
	return nil
}

// installManager puts one at a path by one rename, or says why each source failed.
func installManager(ctx context.Context, path string, wanted *version.Version, progress io.Writer) (failures []error) {
	staging, unlock, err := lockStore(ctx, filepath.Dir(filepath.Dir(path)))
	if err != nil {
		return []error{err}
	}
	defer unlock()
	if verifyManager(ctx, path, wanted) == nil {
		return nil // Another process has done it while we waited for the lock.
	}
	ctx, cancel := context.WithTimeout(ctx, installTimeout)
	defer cancel()
	for _, source := range []struct {
		name    string
		install func(ctx context.Context, stage string, wanted *version.Version) (path string, err error)
	}{{"conda-forge", managerFromConda}, {"Kubernetes' release", managerFromRelease}} {
		fmt.Fprintf(progress, "installing %s from %s\n", manager, source.name)
		var staged string
		stage, err := os.MkdirTemp(staging, "")
		if err == nil {
			staged, err = source.install(ctx, stage, wanted)
		}
		if err == nil {
			err = cmp.Or(verifyManager(ctx, staged, wanted), os.MkdirAll(filepath.Dir(path), 0o755))
		}
		if err == nil {
			err = os.Rename(staged, path)
		}
		if err == nil {
			return nil
		}
		failures = append(failures, fmt.Errorf("  - %s: %w", source.name, err))
	}
	return failures
}

func managerFromConda(ctx context.Context, stage string, wanted *version.Version) (string, error) {
	programs, err := condaInstall(ctx, stage, "--no-deps", "kubernetes-server="+minorOf(wanted))
	return filepath.Join(programs, program(manager)), err
}

func managerFromRelease(ctx context.Context, stage string, wanted *version.Version) (string, error) {
	url := fmt.Sprintf("%s/v%s/bin/%s/%s/%s", cmp.Or(os.Getenv(envReleases), officialReleases), wanted, runtime.GOOS, runtime.GOARCH, manager)
	var listed strings.Builder
	if err := download(ctx, url+".sha256", &listed, largestIndex); err != nil {
		return "", err
	}
	file, err := os.OpenFile(filepath.Join(stage, program(manager)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	if err := errors.Join(download(ctx, url, io.MultiWriter(file, sum), largestArchive), file.Close()); err != nil {
		return "", err
	}
	if !strings.HasPrefix(strings.ToLower(listed.String()), fmt.Sprintf("%x", sum.Sum(nil))) {
		return "", fmt.Errorf("checksum mismatch: %s is not the file that was released", url)
	}
	return file.Name(), nil
}
