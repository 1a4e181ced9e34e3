package assets

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/flakekit/flakekit/internal/cluster"
	"github.com/flakekit/flakekit/internal/run/cachedir"
)

// Finding and installing never talks to a server, so scripts that print a version
// stand in for the two. Every other package's tests get the real ones from here.

func script(version string) string { return "#!/bin/sh\necho Kubernetes v" + version + "\n" }

func write(t *testing.T, path, content string) {
	t.Helper()
	g := NewWithT(t)
	g.Expect(os.MkdirAll(filepath.Dir(path), 0o755)).To(Succeed())
	g.Expect(os.WriteFile(path, []byte(content), 0o755)).To(Succeed())
}

func servers(t *testing.T, dir, version string) string {
	t.Helper()
	write(t, filepath.Join(dir, apiServer), script(version))
	write(t, filepath.Join(dir, etcd), script(version))
	return dir
}

// newMachine has nothing installed, no micromamba, and a release index with no release.
func newMachine(t *testing.T) (home string) {
	home = filepath.Join(t.TempDir(), "a home")
	write(t, filepath.Join(home, "module", "go.mod"), "")
	index := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(index.Close)
	for name, value := range map[string]string{
		"HOME": home, "XDG_DATA_HOME": "", cachedir.Variable: filepath.Join(home, "cache"), "PATH": filepath.Join(home, "path"),
		EnvDir: "", "TEST_ASSET_ETCD": "", "TEST_ASSET_KUBE_APISERVER": "", envIndex: index.URL,
	} {
		t.Setenv(name, value)
	}
	return home
}

func find(t *testing.T, home string) (Set, error) {
	return Find(t.Context(), filepath.Join(home, "module", "controllers"), io.Discard)
}

func TestOrderOfPlaces(t *testing.T) {
	g, home := NewWithT(t), newMachine(t)
	store, err := envtest.SetupEnvtestDefaultBinaryAssetsDirectory()
	g.Expect(err).NotTo(HaveOccurred())
	for _, place := range []struct{ root, source string }{
		{filepath.Join(home, "cache", "k8s"), "flakekit's cache"}, {store, "setup-envtest's store"}, {filepath.Join(home, "module", "bin", "k8s"), "the module's bin/k8s"},
	} {
		servers(t, filepath.Join(place.root, "1.9.0"+platform), "1.9.0")
		servers(t, filepath.Join(place.root, "1.40.0-plan9-mips"), "1.40.0")
		cut := servers(t, filepath.Join(place.root, "1.35.0"+platform), "1.35.0")
		write(t, filepath.Join(cut, apiServer), "\x7fELF cut off")
		want := servers(t, filepath.Join(place.root, "1.34.1"+platform), "1.34.1")
		g.Expect(find(t, home)).To(Equal(Set{want, place.source, "1.34.1"}))
	}

	named := servers(t, filepath.Join(home, "named"), "1.30.0")
	t.Setenv(EnvDir, named+"/")
	g.Expect(find(t, home)).To(Equal(Set{named, EnvDir, "1.30.0"}))

	write(t, filepath.Join(home, "odd", "api"), script("1.31.0"))
	t.Setenv("TEST_ASSET_KUBE_APISERVER", filepath.Join(home, "odd", "api"))
	set, err := find(t, home)
	g.Expect(set, err).To(And(HaveField("Version", "1.31.0"), HaveField("Source", "TEST_ASSET_KUBE_APISERVER and "+EnvDir)))
	g.Expect(os.Readlink(filepath.Join(set.Dir, etcd))).To(Equal(filepath.Join(named, etcd)))

	t.Setenv(EnvDir, filepath.Join(home, "typo"))
	g.Expect(find(t, home)).Error().To(MatchError(And(ContainSubstring("typo"), ContainSubstring("unset it"))))
}

func micromamba(t *testing.T, home, before string) {
	source := servers(t, filepath.Join(home, "packages"), "1.34.3")
	write(t, filepath.Join(home, "path", "micromamba"), fmt.Sprintf(`#!/bin/sh
PATH=/bin:/usr/bin
echo call >> "$HOME/calls"
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin"
cp "%[1]s/etcd" "$2/bin"
%[2]s
cp "%[1]s/kube-apiserver" "$2/bin"
`, source, before))
}

func TestConcurrentCallersInstallOnce(t *testing.T) {
	g, home := NewWithT(t), newMachine(t)
	micromamba(t, home, "")
	var wg sync.WaitGroup
	sets, errs := make([]Set, 8), make([]error, 8)
	for i := range sets {
		// Each call locks through a file descriptor of its own, as a process would.
		wg.Go(func() { sets[i], errs[i] = find(t, home) })
	}
	wg.Wait()
	g.Expect(errors.Join(errs...)).To(Succeed())
	g.Expect(sets).To(HaveEach(HaveField("Dir", filepath.Join(home, "cache", "k8s", "1.34.3"+platform))))
	g.Expect(os.ReadFile(filepath.Join(home, "calls"))).To(BeEquivalentTo("call\n"))
}

func TestInterruptedInstallIsNotTaken(t *testing.T) {
	g, home := NewWithT(t), newMachine(t)
	micromamba(t, home, "echo out of luck; kill -KILL $$")
	_, err := find(t, home)
	for _, want := range []string{EnvDir, "bin/k8s", "setup-envtest's store", "flakekit's cache", "conda-forge: micromamba: signal: killed", "out of luck", "the envtest release", "404", "put micromamba on PATH"} {
		g.Expect(err).To(MatchError(ContainSubstring(want)))
	}

	// This is what a killed flakekit leaves.
	staged := servers(t, filepath.Join(home, "cache", "k8s", ".staging", "1", "bin"), "1.34.3")
	g.Expect(FindInstalled(t.Context(), home)).Error().To(HaveOccurred())
	micromamba(t, home, "")
	g.Expect(find(t, home)).To(HaveField("Source", "conda-forge"))
	g.Expect(staged).NotTo(BeADirectory())
}

func TestOfficialRelease(t *testing.T) {
	g, home := NewWithT(t), newMachine(t)
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	for _, name := range []string{apiServer, etcd, "kubectl"} {
		content := script("1.36.0") + `echo "$*" >> "$HOME/started"`
		g.Expect(files.WriteHeader(&tar.Header{Name: "controller-tools/envtest/" + name, Mode: 0o755, Size: int64(len(content))})).To(Succeed())
		g.Expect(io.WriteString(files, content)).To(Equal(len(content)))
	}
	g.Expect(errors.Join(files.Close(), zipped.Close())).To(Succeed())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if hash, isIndex := strings.CutPrefix(req.URL.Path, "/index/"); isIndex {
			fmt.Fprintf(w, `{"releases": {"v1.36.0": {"envtest-v1.36.0%s.tar.gz": {"hash": %q, "selfLink": "http://%s/archive"}}}}`, platform, hash, req.Host)
		} else {
			_, _ = w.Write(archive.Bytes())
		}
	}))
	defer server.Close()

	t.Setenv(envIndex, server.URL+"/index/bad")
	g.Expect(find(t, home)).Error().To(MatchError(ContainSubstring("checksum mismatch")))
	t.Setenv(envIndex, fmt.Sprintf("%s/index/%x", server.URL, sha512.Sum512(archive.Bytes())))
	g.Expect(find(t, home)).To(Equal(Set{filepath.Join(home, "cache", "k8s", "1.36.0"+platform), "the envtest release", "1.36.0"}))
	g.Expect(os.ReadFile(filepath.Join(home, "started"))).To(MatchRegexp(`^(--help\n|--version\n)+$`), "no server was launched")
	g.Expect(find(t, home)).To(HaveField("Kubectl()", filepath.Join(home, "cache", "k8s", "1.36.0"+platform, "kubectl")))
}

func TestTheNewestStableReleaseForThisPlatformIsTaken(t *testing.T) {
	index := "releases:\n"
	for _, name := range []string{"v1.9.0" + platform, "v1.36.2" + platform, "v1.37.0-rc.1" + platform, "v1.38.0-plan9-mips"} {
		version := strings.TrimSuffix(strings.TrimSuffix(name, platform), "-plan9-mips")
		index += fmt.Sprintf("  %s:\n    envtest-%s.tar.gz:\n      hash: h\n      selfLink: %[1]s\n", version, name)
	}
	g := NewWithT(t)
	g.Expect(newestArchive([]byte(index))).To(HaveField("SelfLink", "v1.36.2"))
	g.Expect(newestArchive([]byte("releases: {}"))).Error().To(MatchError(ContainSubstring("no stable release")))
}

func TestFindManager(t *testing.T) {
	g, home := NewWithT(t), newMachine(t)
	released, listed := script("1.9.2"), "0bad"
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/v1.9.2/bin/" + runtime.GOOS + "/" + runtime.GOARCH + "/" + manager:
			fmt.Fprint(w, released)
		default:
			fmt.Fprintln(w, listed)
		}
	}))
	t.Setenv(envReleases, mirror.URL)
	t.Setenv(cluster.ProgramVariable, "")
	write(t, filepath.Join(home, "path", manager), script("1.8.0"))
	g.Expect(FindManager(t.Context(), "v1.9.2", io.Discard)).Error().To(MatchError(And(ContainSubstring("checksum mismatch"), ContainSubstring("set "+cluster.ProgramVariable))))

	listed = fmt.Sprintf("%x", sha256.Sum256([]byte(released)))
	installed, err := FindManager(t.Context(), "v1.9.2", io.Discard)
	g.Expect(installed, err).To(HavePrefix(filepath.Join(home, "cache")))
	mirror.Close()
	g.Expect(FindManager(t.Context(), "1.9.7", io.Discard)).To(Equal(installed))
	g.Expect(FindManager(t.Context(), "1.8.1", io.Discard)).To(Equal(filepath.Join(home, "path", manager)))

	t.Setenv(cluster.ProgramVariable, installed)
	g.Expect(FindManager(t.Context(), "1.8.1", io.Discard)).Error().To(MatchError(ContainSubstring("is version 1.9.2, and kube-apiserver 1.8.1")))
}
