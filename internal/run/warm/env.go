package warm

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"

	"github.com/flakekit/flakekit/internal/cluster"
)

const (
	apiServer = "kube-apiserver"
	etcd      = "etcd"

	// envRun names the Account that a stand-in is charged to.
	envRun = "FLAKEKIT_RUN"
	// withControllers comes between kube-apiserver and a list of Kubernetes' own, in the name of the stand-in that starts
	// them. go test's cache knows of that name, since envtest reads it.
	withControllers = "+"
	// EnvFresh is set to have the stand-ins start the real programs, and lease nothing.
	EnvFresh = "FLAKEKIT_FRESH_SERVERS"
	// savedPrefix begins the name under which one of the overrides keeps the value that the user gave it.
	savedPrefix = "FLAKEKIT_REAL_"
)

// overrides are envtest's variables for single programs. They beat a KUBEBUILDER_ASSETS that a Makefile sets.
var overrides = []struct{ program, variable string }{
	{apiServer, "TEST_ASSET_KUBE_APISERVER"},
	{etcd, "TEST_ASSET_ETCD"},
}

// Env returns the variables that make envtest start the stand-ins in dir, and the name of a new Account.
// controllers is one of cluster.Lists, or empty. getenv gives the variables that the suite would otherwise have.
func Env(dir, controllers string, getenv func(string) string) (env []string, run string) {
	run = rand.Text()
	for _, o := range overrides {
		name := o.program
		if name == apiServer && controllers != "" {
			name += withControllers + controllers
		}
		env = append(env, savedPrefix+o.variable+"="+realValue(o.variable, getenv), o.variable+"="+filepath.Join(dir, name))
	}
	return append(env, envRun+"="+run), run
}

// realValue returns what the user has set one of the overrides to.
func realValue(variable string, getenv func(string) string) string {
	value := getenv(variable)
	if value != "" && isStandIn(value) {
		return getenv(savedPrefix + variable)
	}
	return value
}

// standInMark is a file beside the stand-ins.
const standInMark = "flakekit-stand-ins"

func isStandIn(path string) bool {
	_, err := os.Stat(filepath.Join(filepath.Dir(path), standInMark))
	return err == nil
}

// Unwrap takes back what Env has done to this process's variables, so that they name the real programs.
func Unwrap() {
	for _, o := range overrides {
		if value := realValue(o.variable, os.Getenv); value != "" {
			_ = os.Setenv(o.variable, value) // These fail only for an empty name.
		} else {
			_ = os.Unsetenv(o.variable)
		}
	}
}

// placeStandIns makes dir hold stand-ins that run self. It may be called while they are in use.
func placeStandIns(dir, self string) error {
	if err := os.WriteFile(filepath.Join(dir, standInMark), nil, 0o600); err != nil {
		return err
	}
	names := []string{etcd, apiServer}
	for _, list := range cluster.Lists() {
		names = append(names, apiServer+withControllers+list)
	}
	for _, name := range names {
		if err := relink(self, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func relink(target, name string) error {
	made := name + "." + rand.Text()
	if err := os.Symlink(target, made); err != nil {
		return err
	}
	return os.Rename(made, name)
}

// bearsOnServers reports whether a variable changes what the servers do.
func bearsOnServers(assignment string) bool {
	name, _, _ := strings.Cut(strings.ToUpper(assignment), "=")
	return name == "GODEBUG" || name == "TZ" || strings.HasSuffix(name, "_PROXY") ||
		strings.HasPrefix(name, "SSL_CERT_") || strings.HasPrefix(name, "KUBE_") || strings.HasPrefix(name, "ETCD_")
}
