package warm

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/run/assets"
)

// sharedFlags are those of kube-apiserver that a pair can be started with, for all runs that give the same values.
// A flag that isn't listed here or in runFlags gets new servers.
var sharedFlags = []string{
	"advertise-address", "allow-privileged", "anonymous-auth", "authorization-mode", "default-not-ready-toleration-seconds",
	"default-unreachable-toleration-seconds", "disable-admission-plugins", "emulated-version", "enable-admission-plugins",
	"enable-aggregator-routing", "enable-garbage-collector", "enable-priority-and-fairness", "endpoint-reconciler-type", "event-ttl",
	"feature-gates", "max-mutating-requests-inflight", "max-requests-inflight", "min-request-timeout", "request-timeout", "runtime-config",
	"service-cluster-ip-range", "service-node-port-range", "watch-cache",
}

// runFlags differ at each start, or change nothing that a client sees.
var runFlags = []string{
	"bind-address", "cert-dir", "client-ca-file", "etcd-servers", "secure-port", "service-account-issuer", "service-account-key-file",
	"service-account-signing-key-file", "shutdown-watch-termination-grace-period", "v",
}

var etcdFlags = []string{"advertise-client-urls", "data-dir", "listen-client-urls", "listen-peer-urls", "unsafe-no-fsync"}

// flags are a program's arguments, each written as --name=value.
type flags []string

// get returns "" for a flag that isn't given just once.
func (f flags) get(name string) (value string) {
	count := 0
	for _, arg := range f {
		if text, found := strings.CutPrefix(arg, "--"+name+"="); found {
			value = text
			count++
		}
	}
	if count != 1 {
		return ""
	}
	return value
}

// with returns them with another value for one.
func (f flags) with(name, value string) flags {
	return append(slices.DeleteFunc(slices.Clone(f), func(arg string) bool { return nameOf(arg) == name }), "--"+name+"="+value)
}

func nameOf(arg string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
	return name
}

// only returns those of some names, in an order that doesn't depend on how envtest has walked its map.
func (f flags) only(names ...string) flags {
	kept := slices.DeleteFunc(slices.Clone(f), func(arg string) bool { return !slices.Contains(names, nameOf(arg)) })
	slices.SortStableFunc(kept, func(a, b string) int { return strings.Compare(nameOf(a), nameOf(b)) })
	return kept
}

func (f flags) checkKnown(program string, known []string) error {
	for _, arg := range f {
		if !slices.Contains(known, nameOf(arg)) {
			return fmt.Errorf("it gives %s the flag --%s", program, nameOf(arg))
		}
	}
	return nil
}

// addressOf returns where a program would listen, or "" unless that is one port on loopback.
func addressOf(r request) string {
	f := flags(r.Args)
	host, port := f.get("bind-address"), f.get("secure-port")
	if r.Program.Name == etcd {
		u, err := url.Parse(f.get("listen-client-urls"))
		if err != nil || u.Scheme != "http" {
			return ""
		}
		host, port = u.Hostname(), u.Port()
	}
	if !net.ParseIP(host).IsLoopback() || port == "" || port == "0" {
		return ""
	}
	return net.JoinHostPort(host, port)
}

// checkEtcd says why a suite needs a real etcd, whatever it does next.
func checkEtcd(r request) error {
	f := flags(r.Args)
	if err := f.checkKnown(etcd, etcdFlags); err != nil {
		return err
	}
	if i := slices.IndexFunc(r.Env, func(assignment string) bool { return strings.HasPrefix(assignment, "ETCD_") }); i >= 0 {
		name, _, _ := strings.Cut(r.Env[i], "=")
		return fmt.Errorf("it sets %s", name)
	}
	entries, _ := os.ReadDir(f.get("data-dir"))
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.Name() == assets.MayLease })
	switch {
	case addressOf(r) == "":
		return errors.New("its etcd doesn't listen on one port of loopback")
	case !filepath.IsAbs(f.get("data-dir")):
		return errors.New("it names a folder for etcd's data")
	case len(entries) > 0:
		return errors.New("its etcd has data of its own")
	}
	return nil
}

// isVouched reports whether an etcd's folder has the file assets.MayLease.
func isVouched(store request) bool {
	_, err := os.Stat(filepath.Join(flags(store.Args).get("data-dir"), assets.MayLease))
	return err == nil
}

// checkPair says why a suite that has started those two can't have a lease.
func checkPair(store, api request) error {
	f := flags(api.Args)
	if err := f.checkKnown(apiServer, slices.Concat(sharedFlags, runFlags)); err != nil {
		return err
	}
	certs, modes := f.get("cert-dir"), strings.Split(f.get("authorization-mode"), ",")
	vouched := isVouched(store)
	switch {
	case addressOf(api) == "":
		return errors.New("its kube-apiserver doesn't listen on one port of loopback")
	case !vouched && (store.Attached || api.Attached):
		return errors.New("it reads the servers' output")
	case !vouched && !strings.HasPrefix(filepath.Base(flags(store.Args).get("data-dir")), "k8s_test_framework_"):
		return errors.New("it names a folder for etcd's data")
	case !slices.Contains(modes, "RBAC") || slices.ContainsFunc(modes, func(mode string) bool { return mode != "RBAC" && mode != "Node" }):
		return errors.New("its kube-apiserver doesn't authorise by RBAC")
	case f.get("service-account-issuer") != "https://"+addressOf(api)+"/":
		return errors.New("it names an issuer for service accounts")
	}
	for _, name := range []string{"client-ca-file", "service-account-key-file", "service-account-signing-key-file"} {
		if !filepath.IsAbs(certs) || filepath.Dir(f.get(name)) != filepath.Clean(certs) {
			return fmt.Errorf("it gives %s its own --%s", apiServer, name)
		}
	}
	return nil
}

// model is what a pair is started from. Runs with equal models can have the same pair.
type model struct {
	api, store program
	// flags and env are joined by separator.
	flags, env string
}

const separator = "\x00"

func modelOf(store, api request) model {
	return model{api.Program, store.Program, strings.Join(flags(api.Args).only(sharedFlags...), separator), strings.Join(slices.Sorted(slices.Values(api.Env)), separator)}
}

func split(joined string) []string {
	return strings.FieldsFunc(joined, func(r rune) bool { return string(r) == separator })
}
