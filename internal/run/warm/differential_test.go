package warm

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/shirou/gopsutil/v4/process"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

var (
	rounds = flag.Int("rounds", 3, "how many leases are compared with a new server")
	seed   = flag.Uint64("seed", 1, "for where leases are killed")
)

// questions get answers that a leftover of the mess would change.
var questions = []string{
	`create {apiVersion: v1, kind: ConfigMap, metadata: {name: held, namespace: default}}`,
	`create {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: left}}`,
	`create {apiVersion: v1, kind: Namespace, metadata: {name: going}}`,
	`create {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: going}}`,
	`create {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: kube-node-lease}}`,
	`create {apiVersion: v1, kind: Service, metadata: {name: again, namespace: default}, spec: {type: NodePort, clusterIP: 10.0.0.77, ports: [{port: 80, nodePort: 30077}]}}`,
	`create {apiVersion: v1, kind: Pod, metadata: {name: a, namespace: default}, spec: {containers: [{name: a, image: a}]}}`,
	`create {apiVersion: shop.example.com/v1, kind: Cart, metadata: {name: a, namespace: default}, size: 6}`,
	`create {apiVersion: shop.example.com/v1, kind: Order, metadata: {name: a, namespace: default}, size: 6}`,
	`get {apiVersion: shop.example.com/v1, kind: Cart, metadata: {name: a, namespace: default}}`,
	`create {apiVersion: shop.example.com/v1, kind: Till, metadata: {name: a, namespace: default}}`,
	`create {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: carts.shop.example.com}}`,
	`create {apiVersion: authorization.k8s.io/v1, kind: SubjectAccessReview, spec: {user: guest, groups: ["system:authenticated"], resourceAttributes: {verb: list, resource: secrets}}}`,
}

func nextCRDs() []*apiextensionsv1.CustomResourceDefinition {
	return []*apiextensionsv1.CustomResourceDefinition{crdOf("Cart", "5"), crdOf("Order", "2")}
}

// Each round makes a mess, and then compares a lease with a new server. Half of the rounds kill the messy lease
// at a random moment.
func TestALeaseIsLikeANewServer(t *testing.T) {
	r := newRig(t)
	fresh := r.start(environment(r.programs, nextCRDs()...))
	var want []string
	r.Eventually(func() []string { // A new server makes its last objects just after it is ready.
		last := want
		want = r.contents(fresh)
		return slices.DeleteFunc(slices.Clone(want), func(line string) bool { return slices.Contains(last, line) })
	}).WithPolling(quiet).Should(BeEmpty())
	wantAnswers := r.answers(fresh)
	r.Expect(fresh.Stop()).To(Succeed())

	random := rand.New(rand.NewPCG(*seed, 0))
	messTook := time.Duration(0)
	for round := range *rounds {
		env := environment(r.pool.Dir, messyCRDs()...)
		began := time.Now()
		if round%2 == 0 {
			r.take(r.start(env).Client, messOf(round)...)
			messTook = time.Since(began)
		} else {
			r.killDuringMess(env, messOf(round), time.Duration(random.Int64N(int64(min(messTook, time.Second)))))
		}
		r.Expect(env.Stop()).To(Succeed())
		r.pool.Settle(testRun)

		leased := r.start(environment(r.pool.Dir, nextCRDs()...))
		contents := r.contents(leased)
		r.Expect(differences(r.answers(leased), wantAnswers)).To(BeEmpty(), "round %d", round)
		r.Expect(differences(contents, want)).To(BeEmpty(), "round %d", round)
		r.Expect(r.finish(leased)).To(And(HaveField("Leases", 1), HaveField("Reasons", BeEmpty())))
	}
	r.Expect(r.pool.stable.list()).To(HaveExactElements(HaveField("Leases", BeNumerically(">", *rounds))), "one pair has served all")
}

// messOf leaves the CRDs alone in two rounds of three, so that they stay in the pair.
func messOf(round int) []string {
	return slices.DeleteFunc(slices.Clone(mess), func(step string) bool { return round%3 != 2 && strings.Contains(step, "CustomResourceDefinition") })
}

// killDuringMess kills the stand-ins after a while, wherever the start or the mess has got to.
func (r rig) killDuringMess(env *envtest.Environment, steps []string, after time.Duration) {
	killed := make(chan struct{})
	time.AfterFunc(after, func() {
		defer close(killed)
		children, _ := (&process.Process{Pid: int32(syscall.Getpid())}).Children()
		for _, child := range children {
			if words, _ := child.CmdlineSlice(); len(words) > 0 && strings.HasPrefix(words[0], r.pool.Dir) {
				_ = child.Kill() // It may have ended.
			}
		}
	})
	if config, err := env.Start(); err == nil {
		c := r.clientFor(config)
		for _, step := range steps {
			_, _ = take(r.t.Context(), c, step) // Those after the kill fail.
		}
	}
	<-killed
}

func differences(got, want []string) (lines []string) {
	for _, line := range got {
		if !slices.Contains(want, line) {
			lines = append(lines, "only in the lease: "+line)
		}
	}
	for _, line := range want {
		if !slices.Contains(got, line) {
			lines = append(lines, "only in the new server: "+line)
		}
	}
	return lines
}

// ownToEach matches what differs between two new servers too: UIDs, times, versions, the port and the authority.
var ownToEach = regexp.MustCompile(`"(uid|resourceVersion|holderIdentity|client-ca-file|since)":"[^"]*"|\d{4}-\d\d-\d\dT[\d:.]+Z|"(port|targetPort)":\d{5}`)

func textOf[T any](value T) string {
	text, _ := json.Marshal(value)
	return ownToEach.ReplaceAllString(string(text), "…")
}

// contents returns a line for each resource in discovery, and for each object as a cache has it.
func (r rig) contents(c plane) (lines []string) {
	_, lists, err := discovery.NewDiscoveryClientForConfigOrDie(c.Config).ServerGroupsAndResources()
	r.Expect(err).NotTo(HaveOccurred())
	objects := dynamic.NewForConfigOrDie(c.Config)
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, resource := range list.APIResources {
			lines = append(lines, list.GroupVersion+" "+textOf(resource))
			if !slices.Contains(resource.Verbs, "watch") {
				continue
			}
			all, err := objects.Resource(version.WithResource(resource.Name)).List(r.t.Context(), metav1.ListOptions{ResourceVersion: "0"})
			r.Expect(err).NotTo(HaveOccurred(), resource.Name)
			for _, item := range all.Items {
				managers := item.GetManagedFields() // They are in the order of their times.
				slices.SortFunc(managers, func(a, b metav1.ManagedFieldsEntry) int {
					return strings.Compare(a.Manager+a.Subresource, b.Manager+b.Subresource)
				})
				item.SetManagedFields(managers)
				lines = append(lines, textOf(item.Object))
			}
		}
	}
	return lines
}

func (r rig) answers(c plane) (lines []string) {
	for _, step := range questions {
		object, err := take(r.t.Context(), c.Client, step)
		lines = append(lines, fmt.Sprintln(textOf(object.Object), err))
	}
	return lines
}
