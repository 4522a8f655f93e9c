use std::fmt;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::{Family, NANOS_PER_UNIT, ParseQuantityError, Quantity};

impl Quantity {
    /// Reads a JSON string or number. As in Kubernetes, null is zero and space around a string is
    /// ignored.
    ///
    /// # Errors
    ///
    /// If the value is of another type, or its text does not parse.
    pub fn from_json(value: &Value) -> Result<Self, ParseQuantityError> {
        match value {
            Value::Null => Ok(Self::ZERO),
            Value::String(text) => text.trim().parse(),
            Value::Number(number) => match number.as_f64() {
                Some(float) if number.is_f64() => Self::from_float(float),
                _ => number.to_string().parse(),
            },
            Value::Bool(_) => Err(ParseQuantityError::WrongType("a boolean")),
            Value::Array(_) => Err(ParseQuantityError::WrongType("a list")),
            Value::Object(_) => Err(ParseQuantityError::WrongType("an object")),
        }
    }

    /// Go's JSON encoder uses an exponent outside this range, which decides the suffix family.
    fn from_float(float: f64) -> Result<Self, ParseQuantityError> {
        if (1e-6..1e21).contains(&float.abs()) {
            float.to_string().parse()
        } else {
            format!("{float:e}").parse()
        }
    }
}

impl From<Quantity> for Value {
    fn from(quantity: Quantity) -> Self {
        Self::String(quantity.to_string())
    }
}

impl From<Quantity> for ApiQuantity {
    fn from(quantity: Quantity) -> Self {
        Self(quantity.to_string())
    }
}

impl TryFrom<&ApiQuantity> for Quantity {
    type Error = ParseQuantityError;

    fn try_from(quantity: &ApiQuantity) -> Result<Self, Self::Error> {
        quantity.0.trim().parse()
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Accepts what [`Quantity::from_json`] does.
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(QuantityVisitor)
    }
}

struct QuantityVisitor;

impl de::Visitor<'_> for QuantityVisitor {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity, such as 500m or 2Gi")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.trim().parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, units: i64) -> Result<Quantity, E> {
        Ok(Quantity::from_units(units))
    }

    fn visit_u64<E: de::Error>(self, units: u64) -> Result<Quantity, E> {
        let nanos = i128::from(units) * NANOS_PER_UNIT;
        Ok(Quantity::new(nanos, Family::Decimal))
    }

    fn visit_f64<E: de::Error>(self, float: f64) -> Result<Quantity, E> {
        Quantity::from_float(float).map_err(E::custom)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Quantity, E> {
        Ok(Quantity::ZERO)
    }
}

/// The schema that Kubernetes' own CRDs use for a quantity.
#[cfg(feature = "schema")]
impl schemars::JsonSchema for Quantity {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        const NUMBER: &str = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))";
        schemars::json_schema!({
            "anyOf": [{"type": "integer"}, {"type": "string"}],
            "pattern": format!("^{NUMBER}(([KMGTPE]i)|[numkMGTPE]|([eE]{NUMBER}))?$"),
            "x-kubernetes-int-or-string": true,
        })
    }
}
