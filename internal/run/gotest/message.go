package gotest

import (
	"regexp"
	"strings"
)

// noise matches what differs between two reports of one failure: a UUID, the
// suffix of a generated name, and any word with a digit in it.
var noise = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|-[bcdfghjklmnpqrstvwxz2456789]{5,10}\b|-?[\pL\d]*\d[\pL\d]*([.:][\pL\d]*\d[\pL\d]*)*`)

// Gist returns the start of the message without its noise, to compare failures by.
func (f Failure) Gist() string {
	keep := 4 // Gomega says what it expected, then dumps the value.
	switch f.Kind {
	case DataRace:
		return ""
	case BadExit:
		first, _, _ := strings.Cut(f.Message, "\n")
		first, _, _ = strings.Cut(first, " (") // a test's duration
		return first
	case Panic:
		keep = 1
	}
	var lines []string
	for line := range strings.Lines(f.Message) {
		line = strings.TrimSpace(line)
		if line != "" && len(lines) < keep {
			line, _, _ = strings.Cut(line, "{") // the dump of an object
			lines = append(lines, noise.ReplaceAllString(line[:min(len(line), 300)], "#"))
		}
	}
	return strings.Join(lines, "\n")
}

// Labels of the causes that other packages act on.
const (
	CauseNoCluster    = "no cluster: flakekit gives tests an empty KUBECONFIG unless you pass --use-cluster"
	CauseNoTool       = "a program that makes or reaches a cluster isn't installed"
	CauseConflict     = "409 conflict: the object changed between the read and the write"
	CauseWait         = "a wait timed out"
	CauseExists       = "409 already exists: perhaps left by an earlier test"
	CauseNoKind       = "a CRD or its scheme wasn't ready"
	CauseCache        = "a cache wasn't ready"
	CauseWebhook      = "a webhook didn't answer"
	CauseRefused      = "a connection was refused"
	CausePort         = "a port was already in use"
	CauseControlPlane = "the control plane didn't start"
)

// The first match wins, so what is more particular comes first.
var causes = []struct {
	label   string
	pattern *regexp.Regexp
}{
	{CauseNoCluster, regexp.MustCompile(`invalid configuration: no configuration has been provided|/\.kube/config: no such file|KUBERNETES_SERVICE_PORT must be defined|` +
		`server localhost:8080 was refused|localhost:8080/\S*: dial tcp`)},
	{CauseNoTool, regexp.MustCompile(`\b(kubectl|kind|docker|podman|helm|oc)"?: (executable file not found|No such file|(command )?not found)`)},
	{CauseControlPlane, regexp.MustCompile(NoControlPlane + `|default namespace didn't register within deadline|unable to install CRDs onto control plane: .*waiting for CRDs to appear`)},
	{CausePort, regexp.MustCompile(`bind: address already in use`)},
	{"409 conflict on a ResourceQuota: send the request again", regexp.MustCompile(`Operation cannot be fulfilled on resourcequotas`)},
	{CauseConflict, regexp.MustCompile(`the object has been modified; please apply your changes`)},
	{CauseExists, regexp.MustCompile(`\\?" already exists`)},
	{"the namespace is being deleted", regexp.MustCompile(`because it is being terminated`)},
	{CauseNoKind, regexp.MustCompile(`no matches for kind|no kind is registered`)},
	{CauseCache, regexp.MustCompile(`the cache is not started|caches to sync`)},
	{CauseWebhook, regexp.MustCompile(`failed calling webhook`)},
	{"404 not found: read too early, or from a stale cache", regexp.MustCompile(`\\?" not found`)},
	{CauseRefused, regexp.MustCompile(`connection refused`)},
	{CauseWait, regexp.MustCompile(`^Timed out after \d|context deadline exceeded`)},
}

// Cause returns a label for a well-known message, or "".
func Cause(message string) string {
	for _, c := range causes {
		if c.pattern.MatchString(message) {
			return c.label
		}
	}
	return ""
}
