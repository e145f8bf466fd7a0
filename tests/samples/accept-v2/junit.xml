<?xml version='1.0' encoding='utf-8'?>
<testsuites name="trteval accept tiny.onnx" tests="1" failures="0" errors="0">
  <testsuite name="fp16 on onnxruntime, simulated" hostname="sample" timestamp="2026-12-29T21:51:36" tests="1" failures="0" errors="0">
    <properties>
      <property name="backend" value="ONNX Runtime 1.32.0, simulated" />
      <property name="board" value="AMD EPYC" />
      <property name="sha256" value="7c2018b42dd840f6eb3ccaa812438c6ff98883175007fd3b15916a232ac7d1e7" />
      <property name="limits" value="COCO AP may drop by 100 points, as given." />
      <property name="rule" value="the measured difference alone (--confidence 0)" />
      <property name="data" value="1 image" />
      <property name="thresholds" value="confidence 0.25 and NMS IoU 0.45" />
    </properties>
    <testcase classname="fp16 on onnxruntime, simulated" name="max_drop">
      <system-out>COCO AP changed by +0.00 points; it may drop by 100.</system-out>
    </testcase>
    <system-err>The reference: Almost nothing is found. Check that the model was trained on these classes, gives each box as a centre and a size, and takes RGB from 0 to 1; if not, give --channels and --input-max.
The candidate: Almost nothing is found. Check that the model was trained on these classes, gives each box as a centre and a size, and takes RGB from 0 to 1; if not, give --channels and --input-max.
The reference's COCO AP is only 0.0, so there is little to lose. Check that the labels and their classes fit the model.</system-err>
  </testsuite>
</testsuites>
