// What a JSON Schema says of the control that it needs. Whether a value fits is for the server to say.

import { listed } from "../dom.js";

const MAX_REFERENCES = 10;

const isNull = (schema) => schema?.type === "null";

/** What a reference such as "#/$defs/address" points at. */
function referred(reference, root) {
  const names = reference.split("/").slice(1);
  const decoded = names.map((name) => decodeURIComponent(name).replaceAll("~1", "/").replaceAll("~0", "~"));
  return decoded.reduce((schema, name) => schema?.[name], root);
}

function merged(base, own) {
  const both = { ...base, ...own, required: [...listed(base.required), ...listed(own.required)] };
  if (base.properties && own.properties) {
    both.properties = { ...base.properties };
    for (const [name, schema] of Object.entries(own.properties)) {
      both.properties[name] = { ...base.properties[name], ...schema };
    }
  }
  return both;
}

/** The schema with what it refers to or combines written into it. `types` lists its types, and `options` its values. */
export function flattened(given, root, depth = 0) {
  const { $ref, allOf, ...own } = given?.constructor === Object ? given : {};
  if (depth > MAX_REFERENCES) return { ...own, types: [] };
  const inner = (schema) => flattened(schema, root, depth + 1);
  const parts = [...listed($ref && referred($ref, root)), ...listed(allOf)].map(inner);
  const branches = listed(own.anyOf ?? own.oneOf).map(inner);
  const filled = branches.filter((branch) => !isNull(branch));
  if (filled.length === 1) parts.push(filled[0]);

  const schema = merged(parts.reduce(merged, {}), own);
  schema.types = [...listed(own.type), ...[...parts, ...branches].flatMap((part) => part.types)];
  if (own.enum) {
    schema.options = own.enum.map((value) => ({ value }));
  } else if (filled.length > 1 && filled.every((branch) => "const" in branch)) {
    schema.options = filled.map((branch) => ({ value: branch.const, title: branch.title }));
  }
  return schema;
}
