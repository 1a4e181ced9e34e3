package testenv_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/flakekit/flakekit/testkit"
	"github.com/flakekit/flakekit/testkit/testenv"
)

// shop is one test's namespace, in a cluster that has all the controllers.
type shop struct {
	*WithT
	ctx       context.Context
	c         client.Client
	namespace string
}

func (s shop) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.namespace, Name: name}
}

func (s shop) create(obj client.Object) { s.Expect(s.c.Create(s.ctx, obj)).To(Succeed()) }

func (s shop) await(obj client.Object) AsyncAssertion {
	return s.Eventually(testkit.Fetch(s.ctx, s.c, obj), patience, 20*time.Millisecond)
}

func (s shop) set(state testenv.PodState, which ...client.ListOption) {
	s.Expect(testenv.SetPods(s.ctx, s.c, state, append(which, client.InNamespace(s.namespace))...)).To(Succeed())
}

// awaitPods waits until the namespace's Pods, each as "name version phase", match.
func (s shop) awaitPods(want ...any) {
	s.Eventually(func() (pods []string, err error) {
		var list corev1.PodList
		err = s.c.List(s.ctx, &list, client.InNamespace(s.namespace))
		for _, p := range list.Items {
			pods = append(pods, fmt.Sprint(p.Name, " ", p.Labels["version"], " ", p.Status.Phase))
		}
		return pods, err
	}, patience, 20*time.Millisecond).Should(ConsistOf(want...))
}

var selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "till"}}

func template(version string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "till", "version": version}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "till", Image: "till:" + version}}},
	}
}

// ordered returns a custom resource, and a ConfigMap that it owns.
func (s shop) ordered(finalizers ...string) (*unstructured.Unstructured, *corev1.ConfigMap) {
	order := &unstructured.Unstructured{}
	order.SetAPIVersion("shop.flakekit.example/v1")
	order.SetKind("Order")
	order.SetNamespace(s.namespace)
	order.SetName("tea")
	s.create(order)
	receipt := &corev1.ConfigMap{ObjectMeta: s.named("receipt")}
	receipt.Finalizers, receipt.OwnerReferences = finalizers, []metav1.OwnerReference{*metav1.NewControllerRef(order, order.GroupVersionKind())}
	s.create(receipt)
	// The collector learns of each kind through a watch of its own. Once it has collected a later ConfigMap, it knows of this one.
	garbage := &corev1.ConfigMap{ObjectMeta: s.named("garbage")}
	garbage.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "nothing", UID: "nothing"}}
	s.create(garbage)
	s.await(garbage).Should(testkit.BeGone())
	return order, receipt
}

var clusterCases = map[string]func(shop){
	"background deletion": func(s shop) {
		order, receipt := s.ordered()
		s.Expect(s.c.Delete(s.ctx, order)).To(Succeed())
		s.await(receipt).Should(testkit.BeGone())
	},
	"foreground deletion": func(s shop) {
		order, receipt := s.ordered("shop.flakekit.example/keep")
		s.Expect(s.c.Delete(s.ctx, order, client.PropagationPolicy(metav1.DeletePropagationForeground))).To(Succeed())
		s.await(receipt).Should(HaveField("DeletionTimestamp", Not(BeNil())))
		s.await(order).Should(testkit.HaveFinalizer(metav1.FinalizerDeleteDependents))
		s.Expect(testkit.Update(s.ctx, s.c, receipt, func() error {
			receipt.Finalizers = nil
			return nil
		})).To(Succeed())
		s.await(order).Should(testkit.BeGone())
	},
	"orphan deletion": func(s shop) {
		order, receipt := s.ordered()
		s.Expect(s.c.Delete(s.ctx, order, client.PropagationPolicy(metav1.DeletePropagationOrphan))).To(Succeed())
		s.await(order).Should(testkit.BeGone())
		s.await(receipt).Should(HaveField("OwnerReferences", BeEmpty()))
	},
	"a namespace goes": func(s shop) {
		s.ordered()
		s.create(&corev1.Pod{ObjectMeta: s.named("till"), Spec: template("1").Spec})
		s.awaitPods("till  Running")
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}
		s.Expect(s.c.Delete(s.ctx, namespace)).To(Succeed())
		s.await(namespace).Should(testkit.BeGone())
	},
	"a rollout": func(s shop) {
		d := &appsv1.Deployment{ObjectMeta: s.named("till"), Spec: appsv1.DeploymentSpec{Replicas: ptr.To[int32](2), Selector: selector, Template: template("1")}}
		s.create(d)
		s.await(d).Should(HaveField("Status.ReadyReplicas", BeEquivalentTo(2)))
		second := client.MatchingLabels{"version": "2"}
		s.set(testenv.PodsPending, second)
		s.Expect(testkit.Update(s.ctx, s.c, d, func() error {
			d.Spec.Template = template("2")
			return nil
		})).To(Succeed())
		s.awaitPods(HaveSuffix("1 Running"), HaveSuffix("1 Running"), HaveSuffix("2 Pending"))
		s.set(testenv.PodsReady, second)
		s.awaitPods(HaveSuffix("2 Running"), HaveSuffix("2 Running"))
		s.await(d).Should(testkit.HaveCondition(appsv1.DeploymentProgressing, corev1.ConditionTrue, testkit.WithReason("NewReplicaSetAvailable"), testkit.WithMessage("successfully")))
		s.Eventually(testkit.FetchEvents(s.ctx, s.c, d), patience).Should(testkit.HaveEvent(corev1.EventTypeNormal, testkit.WithReason("ScalingReplicaSet"), testkit.WithMessage("Scaled down")))
		s.Expect(testkit.FetchEvents(s.ctx, s.c, d)()).NotTo(testkit.HaveEvent(corev1.EventTypeNormal, testkit.WithReason("ScalingReplicaSet"), testkit.WithMessage("no such words")))
		s.set(testenv.PodsUnready)
		s.await(d).Should(testkit.HaveCondition(appsv1.DeploymentAvailable, corev1.ConditionFalse))
		s.await(d).ShouldNot(testkit.HaveCondition(appsv1.DeploymentAvailable, corev1.ConditionFalse, testkit.WithReason("another")))
	},
	"a StatefulSet": func(s shop) {
		set := &appsv1.StatefulSet{ObjectMeta: s.named("till"), Spec: appsv1.StatefulSetSpec{Replicas: ptr.To[int32](3), Selector: selector, Template: template("1")}}
		middle := client.MatchingFields{"metadata.name": "till-1"}
		s.set(testenv.PodsPending, middle)
		s.create(set)
		s.awaitPods("till-0 1 Running", "till-1 1 Pending")
		s.set(testenv.PodsReady, middle)
		s.awaitPods("till-0 1 Running", "till-1 1 Running", "till-2 1 Running")
		s.Expect(testkit.Update(s.ctx, s.c, set, func() error {
			set.Spec.Template, set.Spec.UpdateStrategy.RollingUpdate.Partition = template("2"), ptr.To[int32](1)
			return nil
		})).To(Succeed())
		s.awaitPods("till-0 1 Running", "till-1 2 Running", "till-2 2 Running")
		s.Expect(testkit.Update(s.ctx, s.c, set, func() error {
			set.Spec.Replicas = ptr.To[int32](1)
			return nil
		})).To(Succeed())
		s.awaitPods("till-0 1 Running")
	},
	"a DaemonSet": func(s shop) {
		set := &appsv1.DaemonSet{ObjectMeta: s.named("till"), Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template("1")}}
		s.create(set)
		s.await(set).Should(HaveField("Status.NumberReady", BeEquivalentTo(1)))
	},
	"a crash loop": func(s shop) {
		pod := &corev1.Pod{ObjectMeta: s.named("till"), Spec: template("1").Spec}
		s.set(testenv.PodsFailed)
		s.create(pod)
		restarted := HaveField("RestartCount", BeNumerically(">", 1))
		s.await(pod).Should(HaveField("Status.ContainerStatuses", HaveExactElements(And(restarted, HaveField("State.Waiting.Reason", "CrashLoopBackOff")))))
		s.set(testenv.PodsReady)
		s.await(pod).Should(And(testkit.HaveCondition(corev1.PodReady, corev1.ConditionTrue), HaveField("Status.ContainerStatuses", HaveExactElements(restarted))))
	},
	"a status of the test's stays": func(s shop) {
		pod := &corev1.Pod{ObjectMeta: s.named("own"), Spec: template("1").Spec}
		s.set(testenv.PodsPending)
		s.create(pod)
		s.Expect(testkit.MarkPodRunning(s.ctx, s.c, pod)).To(Succeed())
		s.set(testenv.PodsReady)
		s.await(pod).ShouldNot(HaveField("Spec.NodeName", ""))
		// The stand-in gets to a later Pod after this one.
		later := &corev1.Pod{ObjectMeta: s.named("later"), Spec: template("1").Spec}
		s.create(later)
		s.await(later).Should(testkit.HaveCondition(corev1.PodReady, corev1.ConditionTrue))
		s.Expect(testkit.Fetch(s.ctx, s.c, pod)()).NotTo(testkit.HaveCondition(corev1.PodReady, corev1.ConditionTrue))
	},
	"a deleted Pod hasn't failed": func(s shop) {
		pod := &corev1.Pod{ObjectMeta: s.named("till"), Spec: template("1").Spec}
		pod.Finalizers = []string{"shop.flakekit.example/keep"}
		s.create(pod)
		s.awaitPods("till  Running")
		s.Expect(s.c.Delete(s.ctx, pod)).To(Succeed())
		s.awaitPods("till  Succeeded")
	},
	"Jobs": func(s shop) {
		for state, condition := range map[testenv.PodState]batchv1.JobConditionType{testenv.PodsSucceeded: batchv1.JobComplete, testenv.PodsFailed: batchv1.JobFailed} {
			job := &batchv1.Job{ObjectMeta: s.named(string(state)), Spec: batchv1.JobSpec{BackoffLimit: ptr.To[int32](0), Template: template(string(state))}}
			job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
			s.create(job)
			s.await(job).Should(HaveField("Status.Ready", HaveValue(BeEquivalentTo(1))))
			s.set(state, client.MatchingLabels{"version": string(state)})
			s.await(job).Should(testkit.HaveCondition(condition, corev1.ConditionTrue))
		}
	},
}

func TestWhatAClusterDoes(t *testing.T) {
	g := NewWithT(t)
	env, err := testenv.Start(t.Context(), testenv.Options{Controllers: []testenv.Controller{testenv.GarbageCollector, testenv.Namespaces, testenv.Workloads}})
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(env.Stop()).To(Succeed()) })
	// The collector has started without this kind.
	g.Expect(envtest.InstallCRDs(env.Config, envtest.CRDInstallOptions{Paths: []string{"testdata"}, MaxTime: patience})).Error().NotTo(HaveOccurred())
	// What runs already isn't started twice, nor stopped by the second caller.
	stop, err := testenv.StartControllers(t.Context(), env.Environment, testenv.Workloads)
	g.Expect(err).NotTo(HaveOccurred())
	stop()

	for name, test := range clusterCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := shop{WithT: NewWithT(t), ctx: t.Context(), c: env.Client}
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "shop-"}}
			s.create(namespace)
			s.namespace = namespace.Name
			test(s)
		})
	}
}

func TestControllersTakeOverWhatIsThere(t *testing.T) {
	g := NewWithT(t)
	env, err := testenv.Start(t.Context(), testenv.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(env.Stop()).To(Succeed()) })
	s := shop{WithT: g, ctx: t.Context(), c: env.Client, namespace: "default"}
	s.create(&corev1.Pod{ObjectMeta: s.named("till"), Spec: template("1").Spec})
	// Controllers that were killed leave this.
	s.create(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "flakekit-workloads"}})

	stop, err := testenv.StartControllers(t.Context(), env.Environment, testenv.Workloads)
	g.Expect(err).NotTo(HaveOccurred())
	defer stop()
	s.awaitPods("till  Running")
}

func ExampleSetPods() {
	ctx := context.Background()
	env, err := testenv.Start(ctx, testenv.Options{Controllers: []testenv.Controller{testenv.Workloads}})
	if err != nil {
		panic(err)
	}
	defer env.Stop()
	g := NewGomega(func(message string, _ ...int) { panic(message) })

	g.Expect(testenv.SetPods(ctx, env.Client, testenv.PodsSucceeded, client.MatchingLabels{"app": "till"})).To(Succeed())
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "count"}, Spec: batchv1.JobSpec{Template: template("1")}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	g.Expect(env.Client.Create(ctx, job)).To(Succeed())
	g.Eventually(testkit.Fetch(ctx, env.Client, job), time.Minute).Should(testkit.HaveCondition(batchv1.JobComplete, corev1.ConditionTrue))
	fmt.Println("the Job is complete")
	// Output: the Job is complete
}

// BenchmarkStart sets a start with all the controllers beside one with none.
func BenchmarkStart(b *testing.B) {
	for _, controllers := range [][]testenv.Controller{nil, {testenv.GarbageCollector, testenv.Namespaces, testenv.Workloads}} {
		b.Run(fmt.Sprint(len(controllers), " sets"), func(b *testing.B) {
			for b.Loop() {
				env, err := testenv.Start(b.Context(), testenv.Options{Controllers: controllers})
				if err != nil {
					b.Fatal(err)
				}
				b.StopTimer()
				_ = env.Stop()
				b.StartTimer()
			}
		})
	}
}
