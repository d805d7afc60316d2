import { codecNameOf } from "#core/records/compression.ts";
import { BatchBuilder } from "#core/records/batch-builder.ts";
import { FORM, RecordFields } from "#core/records/record.ts";
import { Packer } from "#client/producer/packer.ts";
import { simulatedCodecs } from "../sim/runtime/codecs.ts";
import { SeededRandom } from "../sim/runtime/random.ts";
import { crossingsOf } from "../sim/zone-traffic.ts";

test("a zone saves the reader's crossing, keyless records the writer's, and compression most of the rest", async () => {
  const zone = "zone-b";
  const plain = await crossingsOf({});
  const near = await crossingsOf({ zone });
  const keyless = await crossingsOf({ zone, isKeyless: true, keylessInZone: true });

  // Two followers, the reader, and two of three leaders.
  expect(plain).toBeGreaterThan(3.66);
  expect(plain - near).toBeGreaterThan(0.9);
  expect(near - keyless).toBeGreaterThan(0.6);
  expect(await crossingsOf({ zone, compression: "auto" })).toBeLessThan(near / 2);
});

test("the client leaves alone what is small, what does not shrink, and what a topic's codec is for", async () => {
  const batchOf = (bytes: Uint8Array) => {
    const [builder, record] = [new BatchBuilder(), new RecordFields()];
    record.value.set(FORM.binary, bytes);
    builder.append(record);
    return builder.finish();
  };
  const [zeros, noise] = [batchOf(new Uint8Array(9000)), batchOf(new SeededRandom(1).bytes(9000))];
  const packer = new Packer(simulatedCodecs, "auto");

  expect(codecNameOf(await packer.pack(zeros, "none"))).toBe("gzip");
  expect(packer.pack(zeros, "zstd")).toBeUndefined();
  expect(packer.pack(batchOf(new Uint8Array(100)), "none")).toBeUndefined();
  expect(await packer.pack(noise, "none")).toBe(noise);
  expect(packer.pack(noise, "none")).toBeUndefined();
});
