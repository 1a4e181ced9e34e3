package warm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// resetTimeout bounds a reset. A pair that takes longer is stopped.
	resetTimeout = 15 * time.Second
	// quiet is how long a new server must have written nothing before its keys are taken for the baseline.
	quiet = 200 * time.Millisecond

	crdPrefix = "/registry/apiextensions.k8s.io/customresourcedefinitions/"
)

// serversOwn begin the keys that kube-apiserver keeps up itself: the mark of its last compaction, its own
// leases, and an APIService for each group. A run that writes an APIService is a pair's last.
var serversOwn = []string{"compact_rev_key", "/registry/masterleases/", "/registry/leases/kube-system/apiserver-", "/registry/apiregistration.k8s.io/apiservices/"}

// baseline is what a pair had when it was new.
type baseline struct {
	// entries are in the order of their keys. Modified follows each reset.
	entries       []entry
	groupVersions []string
}

var everything = span{Key: []byte{0}, End: beyond}

func isServersOwn(e entry) bool {
	return slices.ContainsFunc(serversOwn, func(prefix string) bool { return bytes.HasPrefix(e.Key, []byte(prefix)) })
}

// takeBaseline waits for the objects that a server makes just after it has become ready.
func (p *pair) takeBaseline(ctx context.Context) error {
	for _, path := range []string{"default/services/kubernetes", "kube-node-lease", "kube-public", "kube-system/configmaps/extension-apiserver-authentication"} {
		if err := until(ctx, func() error { return p.admin.has(ctx, "/api/v1/namespaces/"+path) }); err != nil {
			return err
		}
	}
	var last int64
	var since time.Time
	err := until(ctx, func() error {
		r, err := p.store.read(ctx, span{Key: []byte{0}})
		if r.Header.Revision != last {
			last, since = r.Header.Revision, time.Now()
		}
		if err == nil && time.Since(since) < quiet {
			err = errors.New("the server keeps writing")
		}
		return err
	})
	if err != nil {
		return err
	}
	all, err := p.store.read(ctx, everything)
	if err != nil {
		return err
	}
	p.baseline.entries = slices.DeleteFunc(all.Entries, isServersOwn)
	p.baseline.groupVersions, err = p.groupVersions(ctx)
	return err
}

func (p *pair) groupVersions(ctx context.Context) (all []string, err error) {
	list, err := get[metav1.APIGroupList](ctx, p.admin, "/apis")
	for _, group := range list.Groups {
		for _, version := range group.Versions {
			all = append(all, version.GroupVersion)
		}
	}
	return all, err
}

// reset makes the pair as it was when new. written holds the resources that the run has written.
//
// It works on etcd, so that finalizers and webhooks can't stand in the way. The server may answer a deletion
// with a write, as for a Service's address, so it goes on until there is nothing to do.
func (p *pair) reset(written []resource) error {
	ctx, cancel := context.WithTimeout(p.ctx, resetTimeout)
	defer cancel()
	for changed, first := true, true; changed; first = false {
		var err error
		changed, err = p.restore(ctx)
		if err == nil && (changed || first && len(written) > 0) {
			changed, err = true, p.awaitCaches(ctx, written)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// restore makes etcd hold the baseline, and reports whether it didn't.
func (p *pair) restore(ctx context.Context) (changed bool, err error) {
	keys := everything
	keys.KeysOnly = true
	now, err := p.store.read(ctx, keys)
	if err != nil {
		return false, err
	}
	operations, restored := p.baseline.repairs(now.Entries, func(e entry) bool {
		name, isCRD := strings.CutPrefix(string(e.Key), crdPrefix)
		return isServersOwn(e) || isCRD && p.kept.has(name)
	})
	if len(operations) == 0 {
		return false, nil
	}
	done, err := p.store.commit(ctx, transaction{Success: operations})
	for _, e := range restored {
		e.Modified = done.Header.Revision
	}
	return true, err
}

// repairs returns the operations that lead from some keys, in order, to the baseline, and the entries that these put.
// They leave alone the keys that stay.
func (b baseline) repairs(now []entry, stays func(entry) bool) (operations []operation, restored []*entry) {
	intact := map[string]bool{}
	var open *span
	for _, e := range now {
		i, known := slices.BinarySearchFunc(b.entries, e.Key, func(a entry, key []byte) int { return bytes.Compare(a.Key, key) })
		if known || stays(e) {
			intact[string(e.Key)] = known && b.entries[i].Modified == e.Modified
			open = nil
			continue
		}
		// etcd refuses to put a key inside a span that the same transaction deletes.
		if open == nil || i > 0 && bytes.Compare(b.entries[i-1].Key, open.Key) > 0 {
			open = &span{Key: e.Key}
			operations = append(operations, operation{Delete: open})
		}
		open.End = append(slices.Clone(e.Key), 0)
	}
	for i, e := range b.entries {
		if !intact[string(e.Key)] {
			operations = append(operations, operation{Put: &entry{Key: e.Key, Value: e.Value}})
			restored = append(restored, &b.entries[i])
		}
	}
	return operations, restored
}

// awaitCaches returns once kube-apiserver has learnt of a reset.
func (p *pair) awaitCaches(ctx context.Context, written []resource) error {
	if err := until(ctx, func() error { return p.checkDiscovery(ctx, p.kept.has) }); err != nil {
		return err
	}
	for _, r := range written {
		if err := until(ctx, func() error { return p.checkCache(ctx, r) }); err != nil {
			return err
		}
	}
	return p.awaitInformers(ctx)
}

// checkDiscovery fails if the server has a CRD whose name isn't wanted, or a group that is left over from one.
func (p *pair) checkDiscovery(ctx context.Context, wanted func(name string) bool) error {
	all, err := p.groupVersions(ctx)
	if err != nil {
		return err
	}
	for _, version := range all {
		if slices.Contains(p.baseline.groupVersions, version) {
			continue
		}
		list, err := get[metav1.APIResourceList](ctx, p.admin, "/apis/"+version)
		if err != nil {
			return err
		}
		for _, r := range list.APIResources {
			plural, _, _ := strings.Cut(r.Name, "/")
			if name := plural + "." + (resource{groupVersion: version}).group(); !wanted(name) {
				return fmt.Errorf("discovery still has %s", name)
			}
		}
	}
	return nil
}

// checkCache fails if a resource's watch cache differs from etcd.
func (p *pair) checkCache(ctx context.Context, r resource) error {
	cached, err := get[metav1.PartialObjectMetadataList](ctx, p.admin, r.path()+"?resourceVersion=0")
	if hasCode(err, http.StatusNotFound) || hasCode(err, http.StatusMethodNotAllowed) {
		return nil // Its CRD has gone, or it isn't stored, like a review.
	}
	stored, storedErr := get[metav1.PartialObjectMetadataList](ctx, p.admin, r.path())
	versions := func(list metav1.PartialObjectMetadataList) (all []string) {
		for _, item := range list.Items {
			all = append(all, string(item.UID)+item.ResourceVersion)
		}
		return slices.Sorted(slices.Values(all))
	}
	if err == nil && storedErr == nil && !slices.Equal(versions(cached), versions(stored)) {
		return fmt.Errorf("the cache of %s is behind", r.name)
	}
	return errors.Join(err, storedErr)
}

// awaitInformers sends a change, and then its undoing, along the way by which admission and authorisation learn
// of things. The reset had set out on that way before either.
func (p *pair) awaitInformers(ctx context.Context) error {
	const (
		bindings = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
		binding  = `{"metadata":{"name":"flakekit-probe"},"roleRef":{"kind":"ClusterRole","name":"system:discovery"},"subjects":[{"kind":"User","name":"flakekit-probe"}]}`
		review   = `{"spec":{"user":"flakekit-probe","nonResourceAttributes":{"verb":"get","path":"/apis"}}}`
	)
	for _, step := range []struct {
		method, path, body string
		allowed            bool
	}{{http.MethodPost, bindings, binding, true}, {http.MethodDelete, bindings + "/flakekit-probe", "", false}} {
		// A webhook that has been deleted may refuse the first attempts.
		err := until(ctx, func() error {
			_, err := p.admin.send(ctx, step.method, step.path, []byte(step.body))
			return err
		})
		if err != nil {
			return err
		}
		err = until(ctx, func() error {
			answer, err := post[struct{ Status struct{ Allowed bool } }](ctx, p.admin, "/apis/authorization.k8s.io/v1/subjectaccessreviews", json.RawMessage(review))
			if err == nil && answer.Status.Allowed != step.allowed {
				err = errors.New("authorisation is behind")
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

const coreVersion = "v1"

// resource is a kind of object, as a request's path names it.
type resource struct{ groupVersion, name string }

func (r resource) path() string {
	if r.groupVersion == coreVersion {
		return "/api/v1/" + r.name
	}
	return "/apis/" + r.groupVersion + "/" + r.name
}

func (r resource) group() string {
	group, _, _ := strings.Cut(r.groupVersion, "/")
	return group
}

// resourceOf returns the one that a path is below, and what follows it there: a name and a subresource.
func resourceOf(path string) (r resource, rest []string) {
	parts := strings.Split(strings.Trim(path, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		r.groupVersion, rest = parts[1], parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		r.groupVersion, rest = parts[1]+"/"+parts[2], parts[3:]
	default:
		return r, nil
	}
	if rest[0] == "namespaces" && len(rest) > 2 && rest[2] != "status" && rest[2] != "finalize" {
		rest = rest[2:]
	}
	r.name = rest[0]
	return r, rest[1:]
}

// outlastsReset reports whether the server keeps something of a write in a place where no request shows that it has
// gone, such as compiled policies, the queues of flow control, or admission's own copies of limits. A new server has no
// policies or limits, so a clean-up that only deletes those leaves nothing.
func (r resource) outlastsReset(method string) bool {
	if strings.Contains(r.name, "admissionpolic") || r.name == "limitranges" || r.name == "resourcequotas" {
		return method != http.MethodDelete
	}
	return r.name == "servicecidrs" || slices.Contains([]string{"apiregistration.k8s.io", "flowcontrol.apiserver.k8s.io"}, r.group())
}
