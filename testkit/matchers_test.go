package testkit_test

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
	ts "github.com/flakekit/flakekit/internal/testserver"
	"github.com/flakekit/flakekit/testkit"
)

func TestMatchersAndTheirMessages(t *testing.T) {
	owner := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "boss", UID: "1"}, Data: map[string][]byte{"k": []byte("hunter2")}}
	cluster := &v1alpha1.ComputeCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "a", Generation: 2, Finalizers: []string{"f"}, OwnerReferences: []metav1.OwnerReference{{Kind: "Secret", Name: "boss", UID: "0"}}},
		Status: v1alpha1.ClusterStatus{ObservedGeneration: 1, Conditions: []metav1.Condition{
			{Type: "Ready", Status: "True", ObservedGeneration: 1}, {Type: "Inherits", Status: "True"}, {Type: "Synced", Status: "False", Reason: "Busy", Message: "wait", ObservedGeneration: 2},
		}},
	}
	u := &unstructured.Unstructured{}
	ts.Must(t, ts.Env.Client.Scheme().Convert(cluster, u, nil))
	const it = "Expected ComputeCluster n/a to "
	g := NewWithT(t)
	for want, matcher := range map[string]OmegaMatcher{
		"have the condition Ready=True for its current generation\nLast seen: Ready=True, but for generation 1, and the object is at 2":       testkit.HaveCondition("Ready", metav1.ConditionTrue),
		"have the condition Inherits=True for its current generation\nLast seen: Inherits=True, but for generation 1, and the object is at 2": testkit.HaveCondition("Inherits", "True"),
		"have the condition Synced=True for its current generation\nLast seen: Synced=False (Busy: wait)":                                     testkit.HaveCondition("Synced", "True"),
		"have the condition X=True for its current generation\nLast seen: no such condition, among [Ready=True Inherits=True Synced=False]":   testkit.HaveCondition("X", "True"),
		"have its current generation observed\nLast seen: generation 2, observedGeneration 1":                                                 testkit.HaveObservedGeneration(),
		"have the finalizer g\nLast seen: the finalizers [f]":                                                                                 testkit.HaveFinalizer("g"),
		"be owned by Secret n/boss (UID 1)\nLast seen: the owners [Secret boss (UID 0)]":                                                      testkit.BeOwnedBy(owner),
		"be gone\nLast seen: it exists, and is not being deleted":                                                                             testkit.BeGone(),
	} {
		for _, form := range []any{cluster, *cluster, u} {
			g.Expect(matcher.Match(form)).To(BeFalse())
			g.Expect(matcher.FailureMessage(form)).To(Equal(it + want))
		}
		g.Expect(matcher.Match("text")).Error().To(MatchError(ContainSubstring("got string")))
	}
	g.Expect(u).To(And(testkit.HaveCondition("Synced", "False"), testkit.HaveFinalizer("f")))

	list := &corev1.SecretList{Items: []corev1.Secret{*owner}}
	g.Expect(list).To(testkit.HaveItems(1))
	g.Expect(testkit.HaveItems(2).FailureMessage(list)).To(Equal("Expected the SecretList to have 2 items\nLast seen: 1 [n/boss]"))
	g.Expect(testkit.HaveItems(1).NegatedFailureMessage(list)).To(HavePrefix("Expected the SecretList not to have 1 items"))
}

func TestFetch(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	fetch := testkit.Fetch(r.ctx, r.client, cm)
	r.Consistently(fetch, "50ms").ShouldNot(testkit.BeGone())
	ts.Must(t, r.client.Delete(r.ctx, cm))
	ts.Create(t, named(cm.Namespace, "a successor"))
	r.Consistently(fetch, "50ms").Should(testkit.BeGone())

	missing, _ := fetch()
	r.Expect(HaveField("Finalizers", BeEmpty()).Match(missing)).Error().To(HaveOccurred())
	r.Expect(testkit.HaveFinalizer("f").Match(missing)).Error().To(MatchError("ConfigMap " + cm.Namespace + "/sample doesn't exist, so it can't be checked to have the finalizer f"))
}
